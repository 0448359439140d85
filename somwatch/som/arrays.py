"""The arrays that a map accepts, and how long ones are walked in bounded memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from somwatch.errors import InputError
from somwatch.readings import Floats, Ints

Reals = NDArray[Any]
"""Rows by features, in any layout and any real type. NaN is a missing value."""

LARGEST = 1e100  # so that squares can be summed


def as_rows(data: ArrayLike, features: int | None = None) -> Reals:
    """Check the shape and type of the data. An array of numbers is not copied."""
    if hasattr(data, "toarray"):
        raise InputError("The data is a sparse matrix. Pass its toarray().")
    try:
        rows = np.asarray(data)
        if rows.dtype == object:  # only a pandas frame's own astype turns its NA into NaN
            rows = np.asarray(getattr(data, "astype", rows.astype)(np.float64))
        if rows.dtype.kind not in "fiub":
            raise TypeError(f"it holds {rows.dtype}")
    except (TypeError, ValueError) as error:
        raise InputError(f"The data must be a table of real numbers: {error}") from error
    if rows.ndim != 2 or not rows.shape[1]:
        raise InputError(
            f"The data has shape {rows.shape}, not (rows, features). "
            "Use reshape(-1, 1) for one feature, or reshape(1, -1) for one row."
        )
    if features is not None and rows.shape[1] != features:
        raise InputError(f"The data has {rows.shape[1]} features, but the map has {features}.")
    return rows


def as_labels(labels: ArrayLike, rows: int) -> tuple[NDArray[Any], Ints]:
    """The classes in order, and each row's place among them."""
    given = np.asarray(labels)
    if given.shape != (rows,):
        raise InputError(f"The labels have shape {given.shape}. Give one for each of {rows} rows.")
    if blank := [
        row for row, label in enumerate(given.tolist()) if label is None or label != label
    ]:
        raise InputError(f"Row {blank[0]} has no label. Leave out the rows that have none.")
    if given.dtype.kind == "f" and (np.isinf(given) | (given != given.round())).any():
        raise InputError("The labels are continuous. Give classes: names or whole numbers.")
    return np.unique(given, return_inverse=True)


def as_floats(rows: Reals) -> Reals:
    """The rows as kernels take them: C-contiguous float32 or float64, and read-only."""
    dtype = np.float32 if rows.dtype == np.float32 else np.float64
    # Numba would compile a kernel once for arrays that are writable and once for the others.
    view = np.require(rows, dtype, ["C", "A"]).view()
    view.flags.writeable = False
    return view


def refuse_infinity(rows: Reals) -> None:
    for block in blocks(*rows.shape):
        if (huge := np.abs(rows[block]) > np.float64(LARGEST)).any():
            row, column = np.argwhere(huge)[0]
            raise InputError(
                f"Row {block.start + row}, column {column} of the data is "
                f"{rows[block][row, column]}. Use NaN for a missing value."
            )


def blocks(count: int, width: int, cells: int = 1 << 18) -> Iterator[slice]:
    """Slices over `count` rows of this width, of about `cells` cells each."""
    size = max(1, cells // width)
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def draw(rows: Reals, count: int, rng: np.random.Generator) -> Reals:
    """About `count` rows, one from each of as many equal stretches; all, if there are few more."""
    if len(rows) <= 2 * count:
        return rows
    edges = np.arange(count + 1) * len(rows) // count
    return pick(rows, rng.integers(edges[:-1], edges[1:]))


def pick(rows: Reals, which: Ints) -> Reals:
    # `take` is several times faster, but would first copy the whole of any other layout.
    return rows.take(which, axis=0) if rows.flags.c_contiguous else rows[which]


def normalized(weights: Floats) -> tuple[Floats, float, Floats]:
    """The centre and radius of a ball that holds the weights, and the weights in its terms."""
    centre = weights.mean(axis=0)
    centred = weights - centre
    radius = max(float(np.einsum("ij,ij->i", centred, centred).max()) ** 0.5, 1 / LARGEST)
    return centre, radius, centred / radius
