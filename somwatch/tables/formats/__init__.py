"""Bytes to cells: each kind of file, frame or query is opened as a `Table`."""
