import os
import platform
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from somwatch import SOM, InputError
from somwatch.som.search import find_winners

NAN = np.nan


def naive_distances(rows, weights):
    return np.sqrt(np.array([np.nansum((np.float64(row) - weights) ** 2, axis=1) for row in rows]))


def assert_exact(rows, weights):
    units, errors = find_winners(rows, weights)
    distances, empty = naive_distances(rows, weights), np.isnan(rows).all(axis=1)
    assert_array_equal(units, np.where(empty, -1, distances.argmin(axis=1)))
    assert_allclose(errors, np.where(empty, NAN, distances.min(axis=1)), rtol=1e-13)


def sheet(side, features, rng):
    """An ordered map, curved through all the features."""
    grid = np.indices((side, side)).reshape(2, -1).T / side
    return np.sin(grid @ rng.normal(0, 2, (2, features)))


def test_hand_worked_rows(backend):
    som = SOM.from_weights([[0, 0], [6, 8], [6, 0]], (1, 3))
    units, errors = som.quantize([[-3, 4], [6, 7], [3, 0], [NAN, 6], [5, NAN], [NAN, NAN]])
    assert_array_equal(units, [0, 1, 0, 1, 1, -1])
    assert_array_equal(errors, [5, 1, 3, 2, 1, NAN])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("gaps", [0, 0.3])
@pytest.mark.parametrize(
    ("rows", "features", "units"),
    [
        (1, 1, 1),
        (15, 3, 2),
        (17, 1, 7),
        (33, 5, 257),
        (100, 16, 400),
        (40, 2, 1100),
        (50, 131, 61),
        (20, 1000, 9),
    ],
)
def test_odd_sizes(backend, rows, features, units, gaps, dtype):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(rows, features)).astype(dtype)
    data[rng.random(data.shape) < gaps] = NAN
    assert_exact(data, rng.normal(size=(units, features)))


@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1), (1e12, 1), (0, 1e-30), (0, 1e60)])
def test_offsets_and_scales(backend, offset, scale):
    rows, weights = np.random.default_rng(1).normal(size=(2, 200, 6)) * scale + offset
    assert_exact(rows, weights)


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_the_first_unit_wins_a_tie(backend, gaps):
    rng = np.random.default_rng(2)
    rows = rng.integers(-2, 9, (500, 3)) / 2
    rows[rng.random(rows.shape) < gaps] = NAN
    assert_exact(rows, rng.integers(0, 4, (300, 3)).astype(float))
    assert_exact(rows, np.ones((70, 3)))


@pytest.mark.parametrize("features", [1, 2, 9, 64])
def test_rows_a_hair_from_halfway_between_two_units(backend, features):
    rng = np.random.default_rng(3)
    weights = rng.normal(size=(12, features))
    a, b = weights[rng.integers(12, size=(2, 1500))]
    assert_exact(a + (b - a) * (0.5 + rng.choice([-1e-9, 1e-9], (1500, 1))), weights)


def test_rounding_of_the_rows_is_allowed_for(backend):
    weights = np.array([[7, 0], [-7, 0], [2, 5], [-2, -5]], float)  # sevenths are exact in 15 bits
    rng = np.random.default_rng(3)
    on_the_border = rng.uniform(0, 0.3, (500, 1)) * [-5, 9] + [-2.5, 2.5]
    assert_exact(on_the_border + rng.normal(0, 1e-9, (500, 2)), weights)


def test_rounding_of_the_weights_is_allowed_for(backend):
    rng = np.random.default_rng(3)
    rows, weights = rng.choice([-1, 1], (2, 300, 1)) + rng.normal(0, 1e-3, (2, 300, 1))
    assert_exact(rows, weights)


@pytest.mark.parametrize("gaps", [0, 0.1, 0.7])
@pytest.mark.parametrize("features", [2, 7, 40])
def test_many_rows_on_an_ordered_map(backend, features, gaps):
    rng = np.random.default_rng(4)
    weights = sheet(19, features, rng)
    noise = rng.normal(size=(2500, features)) * rng.choice([0.01, 0.1, 0.5], (2500, 1))
    rows = weights[rng.integers(len(weights), size=2500)] + noise
    rows[::400] *= 1e4
    rows[1000:][rng.random((1500, features)) < gaps] = NAN
    assert_exact(rows, weights)


def test_a_far_unit_or_row_does_not_blur_the_others(backend):
    rows, weights = np.random.default_rng(5).normal(size=(2, 90, 4))
    assert_exact(rows, np.vstack([weights, [1e7] * 4]))
    rows[3, 1], rows[40, 0] = 3.4e38, -1e90
    assert_exact(rows, weights)


def test_any_layout_and_type(backend):
    rng = np.random.default_rng(6)
    rows, weights = rng.normal(0, 9, (2, 80, 10))
    unaligned = np.frombuffer(b"." + rows.tobytes(), offset=1).reshape(rows.shape)
    types = [rows.astype(kind) for kind in (np.int16, np.float16, bool, ">f8")]
    for data in [np.asfortranarray(rows), rows[::-3], np.tile(rows, 2)[:, ::2], unaligned, *types]:
        assert_exact(data, weights)
    assert [len(part) for part in find_winners(rows[:0], weights)] == [0, 0]


@pytest.mark.parametrize("bad", [np.inf, -np.inf, 1e200])
def test_infinity_is_refused_by_its_place(backend, bad):
    rows = np.random.default_rng(7).normal(size=(3000, 3))
    som = SOM.from_weights(rows[:400], (20, 20))
    rows[2037, 2] = bad
    for use in (som.quantize, som.transform, som.partial_fit):
        with pytest.raises(InputError, match="Row 2037, column 2"):
            use(rows)


@given(st.integers(0, 2**32), st.integers(1, 40), st.integers(1, 300), st.integers(0, 70))
def test_backends_and_cuts_give_the_same_bits(seed, features, units, cut):
    rng = np.random.default_rng(seed)
    # Tenths are not exact in binary, so that what ties on paper is settled by rounding.
    rows, weights = (rng.integers(0, 4, (count, features)) / 10 for count in (70, units))
    rows[rng.random(rows.shape) < rng.choice([0, 0.1])] = NAN
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SOMWATCH_BACKEND", "numpy")
        whole = find_winners(rows, weights)
        for name in ("numpy", "numba"):
            patch.setenv("SOMWATCH_BACKEND", name)
            parts = [find_winners(part, weights) for part in (rows[:cut], rows[cut:])]
            assert_array_equal(np.hstack(parts), whole)


def test_threads_change_nothing(monkeypatch):
    monkeypatch.setenv("SOMWATCH_BACKEND", "numba")
    rows = np.random.default_rng(8).normal(size=(30_000, 9))
    one, five = (SOM((12, 12), n_jobs=jobs, random_state=0).fit(rows) for jobs in (1, 5))
    assert_array_equal(one.weights_, five.weights_)
    assert_array_equal(one.quantize(rows), five.quantize(rows))


def test_memory_beyond_the_output_does_not_grow_with_the_rows(backend):
    rows = np.asfortranarray(np.random.default_rng(9).random((400_000, 4)))
    som = SOM.from_weights(rows[:36], (6, 6), n_jobs=1)
    som.quantize(rows[:10])

    def spare_bytes(count):
        tracemalloc.start()
        som.quantize(rows[:count])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak - 16 * count

    assert spare_bytes(400_000) < spare_bytes(100_000) + 100_000


def test_transform_gives_every_distance():
    rows, weights = np.random.default_rng(10).normal(size=(2, 30, 5)) + 1e9
    rows[0], rows[1, 2], rows[2] = weights[4], NAN, NAN
    expected = naive_distances(rows, weights)
    expected[2] = NAN
    assert_allclose(SOM.from_weights(weights, (5, 6)).transform(rows), expected, rtol=1e-9)


def run_python(code, **environment):
    result = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


def test_a_small_job_does_not_import_numba():
    code = """
import sys, numpy, somwatch
somwatch.SOM((10, 10)).fit(numpy.random.rand(1000, 8)).quantize(numpy.ones((1000, 8)))
assert "numba" not in sys.modules
"""
    run_python(code, SOMWATCH_BACKEND="")


def test_a_plain_cpu_with_nowhere_to_cache():
    code = """
import numpy as np, somwatch
from somwatch.som.kernels import simd, winners
rows, weights = np.random.default_rng(0).normal(size=(2, 99, 7))
rows[::5, 3] = np.nan
units, _ = somwatch.SOM.from_weights(weights, (9, 11)).quantize(rows)
assert (units == np.nansum((rows[:, None] - weights) ** 2, axis=2).argmin(axis=1)).all()
assert not simd._MULTIPLY_PAIRS and winners._search.stats.cache_path is None
"""
    run_python(
        code,
        SOMWATCH_BACKEND="numba",
        NUMBA_CPU_NAME="generic",
        NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator",
        NUMBA_CACHE_DIR=os.devnull + "/cache",
    )


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs LLVM's x86 target")
@pytest.mark.parametrize(
    ("cpu", "features", "register", "products"),
    [("haswell", "+avx2", "ymm", 16), ("skylake-avx512", "+avx512f,+avx512bw", "zmm", 32)],
)
def test_the_tile_stays_in_registers(cpu, features, register, products):
    # Only generated, never run, so that any x86 machine can check both.
    code = f"""
import re, numba
from somwatch.som.kernels import simd
@numba.njit("void(i2[::1], i2[::1], i4[::1], i8)")
def score(tile, packed, out, n):
    simd.score_run((tile, packed, n, out), n, n, n, out, out)
assembly = score.inspect_asm(score.signatures[0])
loops = re.findall(r"(\\.LBB\\w+):\\n((?:\\t.*\\n)+?)\\tj\\w+\\t\\1", assembly)
(body,) = [body for _, body in loops if "vpmaddwd" in body]
assert len(re.findall("vpmaddwd.*%{register}", body)) == {products} and "%rsp" not in body, body
"""
    run_python(code, NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES=features)
