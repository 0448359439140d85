"""Decoders read bytes into a `Batch`, whatever carried them."""
