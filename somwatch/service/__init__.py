"""The daemon: sources and HTTP feed one engine, which scores, commits and then acknowledges."""
