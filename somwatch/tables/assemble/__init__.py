"""Columns to readings: each machine's numbers, in UTC and in order of time."""
