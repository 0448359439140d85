"""Detection quality on public data sets: somwatch beside four baselines."""
