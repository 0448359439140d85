"""The state folder: what the daemon has committed, and how others read it."""
