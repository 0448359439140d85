"""The config file: one module a section, and the loader."""
