"""Detection on long records of real machines."""
