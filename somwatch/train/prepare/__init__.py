"""Preprocessing: from raw history to aligned training steps."""
