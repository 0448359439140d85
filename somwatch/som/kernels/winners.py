"""The compiled winner search: screen the units in 16-bit integers, then measure the few left.

A CPU multiplies twice as many 16-bit numbers a cycle as float32 ones. `search.py` has the score.
Rows go through in tiles, a row to each vector lane, so that a weight is loaded once for all.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from somwatch.backend import jit, jitable
from somwatch.readings import Floats, Ints
from somwatch.som.arrays import Reals, as_floats, blocks, normalized
from somwatch.som.kernels import simd
from somwatch.som.kernels.simd import LANES, QUAD, RUN
from somwatch.som.kernels.threads import share

# Rows and weights are scaled to at most this length, so that a score fits in 32 bits.
_FULL = 2**15 - 1
_NEVER = 2**31 - 1

Array = NDArray[Any]
PreparedWeights = tuple[Floats, Floats, float, NDArray[np.int16], Floats, float]


def search(rows: Reals, weights: Floats, units: Ints, errors: Floats, threads: int | None) -> None:
    count, features = weights.shape
    prepared = _pack(weights)

    def search_block(block: slice) -> None:
        _search(as_floats(rows[block]).ravel(), features, prepared, units[block], errors[block])

    work_per_row = min((count + 200) * (features + 8), 1 << 17)
    share(search_block, list(blocks(len(rows), work_per_row, 1 << 26)), threads)


def _pack(weights: Floats) -> PreparedWeights:
    count, features = weights.shape
    width = features + -features % QUAD
    centre, radius, w = normalized(weights)
    # NaN pads these to whole quads, and so hides the next row where a row is read past its end.
    padded = np.full((count + 1, width), np.nan)
    padded[:-1, :features], padded[-1, :features] = weights, centre
    terms = np.zeros((count + -count % RUN, 2, width), np.int16)  # -w, and -w^2 for gaps
    rounding = 0.0  # the furthest that it moves a weight vector
    for block in blocks(count, features, 1 << 13):
        scaled = -_FULL * w[block]
        terms[block, 0, :features] = rounded = np.rint(scaled)
        terms[block, 1, :features] = np.rint(scaled * w[block])
        rounding = max(rounding, np.linalg.norm(scaled - rounded, axis=1).max())
    pairs_by_run = terms.view(np.int32).reshape(-1, RUN, width).swapaxes(1, 2).copy()
    half_squares = np.vecdot(w, w) * _FULL / 2
    return padded[:-1], padded[-1], radius, pairs_by_run.view(np.int16), half_squares, rounding


@jitable
def _mark_gaps(rows: Floats, features: int, scale: float, tile: Array, present: Ints) -> int:
    """Fill the tile's second half, which cancels w^2 / 2 where a value is missing."""
    half, most = len(tile) // 2, 0
    for lane in range(LANES):
        missing = 0
        for feature in range(features):
            gap = np.isnan(rows[lane * features + feature])
            tile[half + (feature >> 1), lane, feature & 1] = gap * int(scale / 2 + 0.5)
            missing += gap
        present[lane] = features - missing
        most = max(most, missing)
    return most


@jitable
def _margin(
    features: int, missing: int, reach: float, scale: float, rounding: float, worst: float
) -> int:
    """How far above a row's lowest score its winner's can be, through rounding.

    `reach` bounds |x|, and `worst` the squared distance that the lowest score stands for.
    """
    from_weights = 2 * reach * scale * rounding + 4
    from_gaps = (missing + 3) * _FULL / 2 if missing else 0.0
    from_float64 = (features + 4) * 2.0**-20 * (reach + 1)  # so far out, even distances tie
    others = from_weights + from_gaps + from_float64 + np.sqrt(features) * rounding
    # Rounding a row shifts two scores apart only as far as their units lie apart. These two are
    # both in the ball of the map, and both near the row.
    from_row = np.sqrt(features) * _FULL
    error = np.sqrt(max(worst + (others + from_row) / (scale * _FULL), 0.0))
    margin = others + from_row * min(error, 1.0)
    return int(margin) if margin < 2**32 else 2**32


@jit
def _search(
    values: Array, features: int, prepared: PreparedWeights, units: Ints, errors: Floats
) -> None:
    weights, centre, radius, packed, half_squares, rounding = prepared
    count, width = weights.shape
    rows = np.full(LANES * features + QUAD, 0.0)
    tile = np.full((width, LANES, 2), 0, np.int16)
    biases = np.full(len(packed) * RUN, _NEVER, np.int32)
    screen = tile, packed, width, biases
    lows, limits = np.empty(len(packed) * LANES, np.int32), np.empty(LANES, np.int32)
    near, present = np.empty(LANES, np.uint32), np.empty(LANES, np.int64)
    winners, least, squares = np.empty(LANES, np.int64), np.empty(LANES), np.empty(LANES)
    shortlist, masks = np.empty(len(lows), np.int64), np.empty(len(lows), np.int64)
    scale = -1.0
    for start in range(0, len(units), LANES):
        lanes = min(LANES, len(units) - start)
        source, gaps = values[start * features : (start + lanes) * features], False
        for cell in range(len(source)):
            rows[cell] = source[cell]
            gaps |= np.isnan(source[cell])
        for lane in range(LANES):
            present[lane], limits[lane], winners[lane], least[lane] = features, _NEVER, -1, np.inf

        # Round the rows at the last tile's scale, and again if that does not suit the furthest.
        while True:
            furthest = 0.0
            for lane in range(lanes):
                squares[lane] = simd.round_row(
                    rows, lane * features, centre, width, scale / radius, tile, lane
                )
                furthest = max(furthest, squares[lane])
            reach = np.sqrt(furthest) / radius
            highest = _FULL / max(reach, 1.0)
            if highest * 0.6 <= scale <= highest:
                break
            scale = min(_FULL, _FULL * 0.85 / reach)
            for unit in range(count):
                biases[unit] = np.int32(half_squares[unit] * scale)
        missing = _mark_gaps(rows, features, scale, tile, present) if gaps else 0
        pairs = width if missing else width // 2

        # Score every unit, and set each row's limit just above its lowest score.
        for run in range(len(packed)):
            simd.prefetch(values, (start + LANES) * features + min(2 * run, features) * LANES)
            simd.score_run(screen, pairs, run, min(count - run * RUN, RUN), lows, limits)
        worst, per_square, per_score = 0.0, 1 / radius**2, 2 / (scale * _FULL)
        for lane in range(lanes):
            worst = max(worst, squares[lane] * per_square + limits[lane] * per_score)
        margin = _margin(features, missing, reach, scale, rounding, worst)
        for lane in range(LANES):
            limits[lane] = min(limits[lane] + margin, _NEVER) if present[lane] else -_NEVER

        # List the units below the limits, and then measure them. As two loops, they stall less.
        listed = 0
        for first in range(0, len(packed), 32):
            simd.runs_below(lows, first, min(len(packed) - first, 32), limits, near)
            for lane in range(lanes):
                runs = np.int64(near[lane])
                while runs:
                    run = first + simd.lowest_bit(runs)
                    runs &= runs - 1
                    below = simd.units_below(screen, pairs, run, lane, limits[lane])
                    shortlist[listed], masks[listed] = run * LANES + lane, below
                    listed += 1
        for entry in range(listed):
            (run, lane), below = divmod(shortlist[entry], LANES), masks[entry]
            while below:  # in rising order, so that the first wins a tie
                unit = run * RUN + simd.lowest_bit(below)
                below &= below - 1
                square = simd.squared_distance(rows, lane * features, weights, unit, width)
                winners[lane] = max(winners[lane], unit * (square < least[lane]))
                least[lane] = min(least[lane], square)
        tile_units, tile_errors = units[start:], errors[start:]
        for lane in range(lanes):
            tile_units[lane] = winners[lane]
            tile_errors[lane] = np.sqrt(least[lane]) if present[lane] else np.nan
