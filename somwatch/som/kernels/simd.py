"""The vector instructions of the winner search.

Numba's vectorizer neither keeps a tile of sums in registers nor multiplies 16-bit pairs.
All arrays are C-contiguous, and nothing here checks bounds.
"""

from itertools import product

from llvmlite import binding, ir
from numba import config, types

from somwatch.som.kernels.instructions import F64, I16, I32, I64, Builder, Value, instruction

LANES = 16
"""The rows of a tile."""
RUN = 16
"""The units that are packed together, and ruled out together."""
QUAD = 4
"""The features that are read at once: two pairs, each in a 32-bit lane."""


def _processor_features() -> list[str]:
    """Those that Numba compiles for: the host's, unless its environment variables say otherwise."""
    if config.CPU_FEATURES is not None:
        return str(config.CPU_FEATURES).split(",")
    if not config.ENABLE_AVX:
        return []
    try:
        return str(binding.get_host_cpu_features().flatten()).split(",")
    except RuntimeError:  # LLVM cannot tell on this platform
        return []


_FEATURES = _processor_features()
# The 32-bit lanes of a register, the instruction that multiplies pairs, and the units whose sums
# over a tile fill half of the registers.
if "+avx512bw" in _FEATURES:
    _WIDTH, _MULTIPLY_PAIRS, _UNITS_AT_ONCE = 16, "llvm.x86.avx512.pmaddw.d.512", 16
elif "+avx2" in _FEATURES:
    _WIDTH, _MULTIPLY_PAIRS, _UNITS_AT_ONCE = 8, "llvm.x86.avx2.pmadd.wd", 4
else:
    _WIDTH, _MULTIPLY_PAIRS, _UNITS_AT_ONCE = 4, "", 4


def _multiply_pairs(b: Builder, x: Value, w: Value) -> Value:
    """x0 w0 + x1 w1 in each lane."""
    halves = [b.bitcast(lanes, ir.VectorType(I16, 2 * _WIDTH)) for lanes in (x, w)]
    if _MULTIPLY_PAIRS:
        return b.named(_MULTIPLY_PAIRS, x.type, *halves)
    products = b.mul(*(b.sext(half, ir.VectorType(I32, 2 * _WIDTH)) for half in halves))
    return b.add(*(b.pick(products, [*range(odd, 2 * _WIDTH, 2)]) for odd in (0, 1)))


def _difference(b: Builder, x: Value, w: Value, feature: Value) -> Value:
    """Four features of x - w, with 0 for NaN."""
    gap = b.fsub(*(b.read(b.at(vector, feature), 0, QUAD) for vector in (x, w)))
    return b.select(b.fcmp_ordered("ord", gap, gap), gap, gap.type(None))


def _sum_of_quad(b: Builder, quad: Value) -> Value:
    halves = b.fadd(b.pick(quad, [0, 1]), b.pick(quad, [2, 3]))
    return b.fadd(b.extract_element(halves, I32(0)), b.extract_element(halves, I32(1)))


def _open_run(b: Builder, screen: list[Value], run: Value) -> tuple[Value, Value, Value]:
    """The tile as (pairs, LANES), the run's weights as (pairs, RUN), and its biases."""
    tile, packed, most_pairs, biases = screen
    tile, packed = (b.bitcast(halves, I32.as_pointer()) for halves in (tile, packed))
    return tile, b.at(packed, b.mul(run, most_pairs), RUN), b.at(biases, run, RUN)


@instruction(types.float64)
def squared_distance(
    b: Builder, rows: Value, start: Value, weights: Value, unit: Value, width: Value
) -> Value:
    """From the row at an offset to a unit, summed in the order of `search.squared_distances`."""
    x, w = b.at(rows, start), b.at(weights, b.mul(unit, width))
    total = b.variable(b.splat(F64(0), QUAD))
    with b.repeat(width, QUAD) as feature:
        gap = _difference(b, x, w, feature)
        b.update(total, b.fadd, b.fmul(gap, gap))
    return _sum_of_quad(b, b.load(total))


@instruction(types.float64)
def round_row(
    b: Builder,
    rows: Value,
    start: Value,
    centre: Value,
    width: Value,
    scale: Value,
    tile: Value,
    lane: Value,
) -> Value:
    """Write (row - centre) * scale down a lane of the tile. Returns |row - centre|^2."""
    x, column = b.at(rows, start), b.at(tile, lane, 2)
    total = b.variable(b.splat(F64(0), QUAD))
    with b.repeat(width, QUAD) as feature:
        gap = _difference(b, x, centre, feature)
        b.update(total, b.fadd, b.fmul(gap, gap))
        # Adding this leaves the nearest whole number in the low bits.
        rounded = b.fadd(b.fmul(gap, b.splat(scale, QUAD)), b.splat(F64(1.5 * 2**52), QUAD))
        quarters = b.bitcast(rounded, ir.VectorType(I16, 4 * QUAD))
        for pair in range(2):
            b.write(
                b.at(column, feature, LANES),
                pair * 2 * LANES,
                b.pick(quarters, [8 * pair, 8 * pair + 4]),
            )
    return _sum_of_quad(b, b.load(total))


@instruction(types.void)
def score_run(
    b: Builder,
    screen: list[Value],
    pairs: Value,
    run: Value,
    count: Value,
    lows: Value,
    lowest: Value,
) -> None:
    """Score the tile on the first `count` units of a run, as bias + row . weight.

    Only each row's least score is kept: in `lows[run]`, and in `lowest` if it is less still.
    """
    tile, packed, biases = _open_run(b, screen, run)
    units, parts = range(_UNITS_AT_ONCE), range(0, LANES, _WIDTH)
    low = {part: b.variable(b.splat(I32(2**31 - 1), _WIDTH)) for part in parts}
    with b.repeat(count, _UNITS_AT_ONCE) as first:
        sums = {
            (unit, part): b.variable(b.splat(b.load(b.at(b.at(biases, first), unit)), _WIDTH))
            for unit, part in product(units, parts)
        }
        with b.repeat(pairs, 2) as pair:
            rows, weights = b.at(tile, pair, LANES), b.at(b.at(packed, first), pair, RUN)
            for odd, (unit, part) in product(range(2), sums):
                x = b.read(rows, odd * LANES + part, _WIDTH)
                w = b.splat(b.load(b.at(weights, odd * RUN + unit)), _WIDTH)
                b.update(sums[unit, part], b.add, _multiply_pairs(b, x, w))
        for (_, part), total in sums.items():
            b.update(low[part], b.lower, b.load(total))
    for part in parts:
        b.write(b.at(lows, run, LANES), part, b.load(low[part]))
        b.write(lowest, part, b.lower(b.load(low[part]), b.read(lowest, part, _WIDTH)))


@instruction(types.void)
def runs_below(
    b: Builder, lows: Value, first: Value, count: Value, limits: Value, masks: Value
) -> None:
    """For each lane, a bit for each of up to 32 runs, set if its least score is below the limit."""
    limit, bits = b.read(limits, 0, LANES), b.variable(b.splat(I32(0), LANES))
    last = b.at(lows, b.sub(b.add(first, count), I64(1)), LANES)
    with b.repeat(count) as back:
        below = b.icmp_signed("<", b.read(b.at(last, back, -LANES), 0, LANES), limit)
        b.update(bits, b.add, b.add(b.load(bits), b.zext(below, limit.type)))
    b.write(masks, 0, b.load(bits))


@instruction(types.int64)
def units_below(
    b: Builder, screen: list[Value], pairs: Value, run: Value, lane: Value, limit: Value
) -> Value:
    """Score one row on a run again: a bit for each unit, set if its score is below the limit."""
    tile, packed, biases = _open_run(b, screen, run)
    column, parts = b.at(tile, lane), range(0, RUN, _WIDTH)
    sums = {part: b.variable(b.read(biases, part, _WIDTH)) for part in parts}
    with b.repeat(pairs, 2) as pair:
        for odd, part in product(range(2), parts):
            x = b.splat(b.load(b.at(b.at(column, pair, LANES), odd * LANES)), _WIDTH)
            w = b.read(b.at(packed, pair, RUN), odd * RUN + part, _WIDTH)
            b.update(sums[part], b.add, _multiply_pairs(b, x, w))
    mask = I64(0)
    for part in parts:
        below = b.icmp_signed("<", b.load(sums[part]), b.splat(limit, _WIDTH))
        mask = b.or_(mask, b.shl(b.zext(b.bitcast(below, ir.IntType(_WIDTH)), I64), I64(part)))
    return mask


@instruction(types.int64)
def lowest_bit(b: Builder, mask: Value) -> Value:
    return b.cttz(mask, ir.IntType(1)(1))


@instruction(types.void)
def prefetch(b: Builder, values: Value, index: Value) -> None:
    """Start loading two lines into the cache. Any address is harmless."""
    start = b.bitcast(b.at(values, index), I32.as_pointer())
    for line in range(2):
        b.named("llvm.prefetch.p0", ir.VoidType(), b.at(start, 16 * line), I32(0), I32(2), I32(1))
