"""Cells to columns: which holds the times, the tags, the quality or a sensor."""
