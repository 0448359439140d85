"""Whole columns of cells as numbers and as times."""
