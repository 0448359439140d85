"""A column of cells as numbers."""

import polars as pl

from somwatch.values.numbers import NumberStyle, read_number


def to_numbers(cells: pl.Series, style: NumberStyle) -> pl.Series:
    """Floats, with null for a cell that is no number, or that could be either of two."""
    if cells.dtype != pl.String:
        return (cells.clear(len(cells)) if cells.dtype.is_temporal() else cells).cast(pl.Float64)
    # Nearly all cells are plain, and the others are read once for each distinct text.
    plain = cells.str.strip_suffix(style.unit).str.strip_chars()
    if style.decimal == ",":
        plain = plain.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
    numbers = plain.cast(pl.Float64, strict=False)
    if len(odd := (numbers.is_null() & cells.is_not_null()).arg_true()):
        texts = cells.gather(odd).unique()
        read = pl.Series([read_number(text, style) for text in texts], dtype=pl.Float64)
        numbers.scatter(odd, cells.gather(odd).replace_strict(texts, read))
    return numbers
