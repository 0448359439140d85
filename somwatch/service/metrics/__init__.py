"""`/metrics`: rendered from the live state when scraped, so ingest pays nothing for it."""
