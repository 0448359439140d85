import itertools

import msgspec
import numpy as np
import pytest
from minisom import MiniSom
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from somwatch import SOM, InputError
from somwatch.settings.som import MapSettings
from somwatch.som import lattice
from somwatch.som.batch import train_batch
from somwatch.som.online import take_steps
from somwatch.som.schedule import Schedule

NAN = np.nan


def square(count=1000, seed=0):
    return np.random.default_rng(seed).random((count, 2))


def gappy(count, features):
    rng = np.random.default_rng(1)
    return np.where(rng.random((count, features)) < 0.2, NAN, rng.normal(size=(count, features)))


def rings_of(shape, neighbourhood=lattice.gaussian):
    return lattice.Rings.of(lattice.rectangular(*shape), lattice.euclidean, neighbourhood)


def one_epoch(weights, rows, rings, sigma):
    weights = np.array(weights, float)
    (error,) = train_batch(weights, np.array(rows), rings, np.array([sigma]), None, None)
    return weights, error


def test_a_hand_worked_batch_epoch(backend):
    rows, rings = [[1.0], [3.0], [11.0], [NAN]], rings_of((1, 4), lattice.triangular)
    weights, error = one_epoch([[0], [10], [20], [30]], rows, rings, 1)
    assert_allclose(weights.ravel(), [(4 + 5.5) / 2.5, (2 + 11) / 2, 11, 30])
    assert error == pytest.approx(5 / 3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_batch_epoch_is_the_weighted_mean_of_the_values_present(backend, dtype):
    rows, start = gappy(333, 5).astype(dtype), np.random.default_rng(2).normal(size=(21, 5))
    winners = np.nansum((rows[:, None] - start) ** 2, axis=2).argmin(axis=1)
    pulls = np.exp(-(lattice.euclidean(lattice.rectangular(3, 7)) ** 2) / (2 * 1.5**2))[:, winners]
    expected = pulls @ np.nan_to_num(rows) / (pulls @ ~np.isnan(rows))
    assert_allclose(one_epoch(start, rows, rings_of((3, 7)), 1.5)[0], expected, atol=1e-12)


def test_a_hand_worked_online_step(backend):
    options = {"neighbourhood": "triangular", "sigma": 1, "learning_rate": 0.5}
    som = SOM.from_weights([[0, 0], [4, 4], [8, 8]], (1, 3), **options)
    som.partial_fit([[-4, NAN], [NAN, NAN]])
    assert_array_equal(som.weights_, [[-2, 0], [2, 4], [8, 8]])
    assert som.history_ == [4]


def test_online_steps_agree_with_minisom(backend):
    rows, steps = np.random.default_rng(3).normal(size=(1500, 5)), np.arange(1500)
    theirs = MiniSom(
        6, 7, 5, random_seed=0, decay_function=lambda _, n, __: max(0.1 * np.exp(-n / 1000), 0.03)
    )
    theirs._sigma_decay_function = lambda _, n, __: max(3.5 * np.exp(-n * np.log(3.5) / 1000), 1)
    ours = theirs.get_weights().reshape(42, 5).copy()
    for step, row in zip(steps, rows, strict=True):
        theirs.update(row, theirs.winner(row), step, len(rows))
    take_steps(ours, rows, rings_of((6, 7)), Schedule((3.5, 1), (0.1, 0.03), 5000), 0)
    assert_allclose(ours, theirs.get_weights().reshape(42, 5), atol=1e-10)


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e6, 1), (0, 1e30), (0, 1e-30)])
def test_online_steps_in_float32_follow_those_in_float64(backend, offset, scale):
    rows = (gappy(300, 3) * scale + offset).astype(np.float32)
    start = np.random.default_rng(4).normal(size=(12, 3)) * scale + offset
    single, double = (
        SOM.from_weights(start, (3, 4)).partial_fit(data).weights_
        for data in (rows, rows.astype(float))
    )
    assert_allclose(single, double, rtol=0, atol=1e-4 * scale)


def test_partial_fit_does_not_depend_on_the_cuts(backend):
    rows = square(1400)
    whole, cut = (SOM((4, 5), random_state=0).partial_fit(rows[:100]) for _ in range(2))
    whole.partial_fit(rows[100:])
    for part in np.split(rows[100:], [1, 1, 700]):
        cut.partial_fit(part)
    assert_array_equal(cut.weights_, whole.weights_)
    assert cut.steps_ == 1400 and cut.quantization_error(rows) < 0.16


@pytest.mark.parametrize("method", ["batch", "online"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_backends_train_the_same_map(on_each_backend, method, dtype):
    rows = gappy(5000, 7).astype(dtype)
    som = SOM((5, 7), lattice="random", method=method, steps=1500, random_state=0)
    assert_array_equal(*on_each_backend(lambda: som.fit(rows).weights_))


def test_every_kind_of_map_learns_the_square_in_order(monkeypatch):
    monkeypatch.setenv("SOMWATCH_BACKEND", "numba")
    rows = square()
    for layout, distance, pull, method in itertools.product(
        lattice.LATTICES, lattice.DISTANCES, lattice.NEIGHBOURHOODS, ["batch", "online"]
    ):
        options = {"lattice": layout, "distance": distance, "neighbourhood": pull, "method": method}
        som = SOM((6, 6), **options, random_state=0).fit(rows)
        assert som.quantization_error(rows) < 0.12, som
        assert som.topographic_error(rows) < 0.2, som


@pytest.mark.parametrize("start", ["principal", "sample", "random"])
def test_a_seed_fixes_the_map_and_the_error_falls(start):
    rows = square(6000)
    first, again, other = (SOM((5, 5), start=start, random_state=n).fit(rows) for n in (0, 0, 1))
    assert_array_equal(first.weights_, again.weights_)
    assert not np.array_equal(first.weights_, other.weights_)
    assert len(first.history_) == first.epochs and first.history_[-1] < first.history_[1] / 2


@pytest.mark.parametrize("features", [3, 60])
def test_the_automatic_map_lies_along_the_data(features):
    spreads = np.r_[1, 9, np.full(features - 2, 0.01)]
    som = SOM(random_state=0).fit(np.random.default_rng(5).normal(size=(1600, features)) * spreads)
    assert som.shape_ == (5, 40)
    assert (np.diff(som.component_planes()[1].mean(axis=0)) > 0).all()


def test_a_neighbourhood_of_ones_own():
    rows = square()
    som = SOM((2, 2), neighbourhood=lambda distance, sigma: 1 + 0 * distance * sigma).fit(rows)
    assert_allclose(som.weights_, np.tile(rows.mean(axis=0), (4, 1)))


def test_online_training_stops_once_the_weights_rest(backend):
    rows = np.array([[0.0], [1.0]])
    som = SOM((1, 2), method="online", sigma=(1, 0), steps=20_000, random_state=0).fit(rows)
    assert 2000 < som.steps_ < 5000
    assert_allclose(np.sort(som.weights_, axis=0), rows, atol=1e-3)


def test_held_out_error_shows_over_learning():
    rows, unseen = np.random.default_rng(6).normal(size=(2, 60, 10))
    som = SOM((10, 10), sigma=(5, 0.1), random_state=0).fit(rows, held_out=unseen)
    assert som.history_[-1] < som.history_[0] / 4
    assert som.held_out_history_[-1] > min(som.held_out_history_) > 2


@pytest.mark.parametrize("method", ["batch", "online"])
@pytest.mark.parametrize("shape", [None, (1, 1), (3, 1), (2, 2)])
@pytest.mark.parametrize("rows", [[[1, 2]], [[1, 2]] * 9, [[1, NAN], [NAN, 2]]])
def test_data_without_spread(rows, shape, method):
    som = SOM(shape, method=method, steps=50).fit(rows)
    assert_allclose(som.weights_, np.tile([1, 2], (len(som.weights_), 1)))
    assert not som.modes().any() and not som.folds().size and som.u_matrix().max() < 1e-12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lattice": "hexagon"}, 'Did you mean "hexagonal"'),
        ({"neighbourhood": "x"}, "gaussian, bubble, triangular"),
        ({"method": "sgd"}, "batch, online"),
        ({"shape": 5}, r"Give \(rows, columns\)"),
        ({"shape": (0, 3)}, r"shape\[0\] is 0"),
        ({"shape": (1000, 1000)}, "16,384 units at most"),
        ({"sigma": (1, 5)}, "the larger first"),
        ({"sigma": NAN}, "sigma is nan"),
        ({"learning_rate": 0}, "above 0"),
        ({"epochs": 2.5}, "whole number"),
        ({"n_jobs": 0}, "n_jobs is 0"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        SOM(**options).fit(square(20))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([1, 2, 3], "reshape"),
        (np.empty((0, 2)), "no rows"),
        ([["a", "b"]], "real numbers"),
        ([[1, 2], [3]], "real numbers"),
        ([[1j]], "real numbers"),
        (csr_array(np.eye(2)), "sparse"),
        ([[1, NAN], [2, NAN]], "Column 1 of the data has no values"),
        (np.r_[square(30_000), [[0, np.inf]]], "Row 30000, column 1"),
    ],
)
def test_bad_data_leaves_the_map_as_it_was(rows, message):
    som = SOM((2, 2), random_state=0).fit(square(20))
    before = som.weights_.copy()
    with pytest.raises(InputError, match=message):
        som.fit(rows)
    assert_array_equal(som.weights_, before)


def test_the_config_reaches_every_option():
    given = {
        "shape": [2, 3],
        "lattice": "hexagonal",
        "distance": "link",
        "neighbourhood": "bubble",
        "sigma": [2, 0],
        "start": "sample",
        "method": "online",
        "epochs": 3,
        "steps": 70,
        "learning_rate": 0.2,
        "tolerance": 0,
    }
    assert {*given, "random_state", "n_jobs"} == set(SOM().get_params())
    som = SOM(**msgspec.structs.asdict(msgspec.convert(given, MapSettings))).fit(square(20))
    assert som.shape_ == (2, 3) and som.steps_ == 70
