import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import fcluster, ward
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from somwatch import SOM, InputError
from somwatch.som.lattice import rectangular

NAN = np.nan


@pytest.fixture
def som():
    return SOM.from_weights([[[0], [1], [4]], [[2], [8], [16]]], (2, 3))


def test_pictures(som):
    assert_allclose(som.u_matrix(), [[3 / 2, 11 / 3, 15 / 2], [8 / 2, 21 / 3, 20 / 2]])
    assert_array_equal(som.hits([[0.1], [15], [99], [NAN]]), [[1, 0, 0], [0, 0, 2]])
    assert_array_equal(som.component_planes(), [[[0, 1, 4], [2, 8, 16]]])


def test_a_hexagon_has_six_neighbours():
    heights = SOM.from_weights(np.eye(9)[:, [4]], (3, 3), lattice="hexagonal").u_matrix()
    assert_array_equal(heights > 0, [[0, 1, 1], [1, 1, 1], [0, 1, 1]])


def test_errors(som):
    rows = [[0.25], [1.75], [3.25], [NAN]]  # nearest two: side by side, diagonal, apart
    assert som.quantization_error(rows) == pytest.approx(1.25 / 3)
    assert som.topographic_error(rows) == pytest.approx(1 / 3)
    assert_array_equal(som.score_samples(rows), [-0.25, -0.25, -0.75, NAN])
    assert np.isnan([som.quantization_error([[NAN]]), som.topographic_error([[NAN]])]).all()


def test_the_codebook(som):
    assert_array_equal(som.decode(som.encode([[7], [NAN], [-1]])), [[8], [NAN], [0]])
    for units in ([6], [-2], [0.5]):
        with pytest.raises(InputError, match="from 0 to 5"):
            som.decode(units)


def test_a_unit_without_hits_takes_the_nearest_label(som):
    labels = som.label_units([[0], [0], [0], [9], [NAN]], ["low", "odd", "low", "high", "odd"])
    assert labels.tolist() == ["low", "low", "low", "low", "high", "high"]


def test_folds_are_found_in_any_dimension():
    x, y = rectangular(6, 6).T - 2.5

    def folds(*features):
        return SOM.from_weights(np.column_stack(features), (6, 6)).folds().tolist()

    assert folds(x, y) == folds(np.sin(x), np.cos(x), y) == []
    assert folds(abs(x - 0.5), y, 0.1 * x) == [3, 9, 15, 21, 27]
    assert folds(x, y * (x + 0.2))
    assert SOM.from_weights([[0], [1], [3], [2]], (1, 4)).folds().tolist() == [2]


@pytest.mark.parametrize("count", [1, 2, 3, 6])
@pytest.mark.parametrize("with_hits", [True, False])
def test_modes_are_the_clusters_of_the_data(count, with_hits):
    rows, truth = make_blobs(1500, 6, centers=count, random_state=1)
    som = SOM((12, 12), random_state=0).fit(rows)
    modes = som.modes(hits=som.hits(rows) if with_hits else None)
    assert adjusted_rand_score(truth, modes[som.predict(rows)]) > 0.99


def test_modes_are_wards_clusters_and_the_busiest_is_first():
    rng = np.random.default_rng(0)
    weights, hits = rng.normal(size=(60, 3)), rng.integers(1, 4, 60)
    modes = SOM.from_weights(weights, (6, 10)).modes(5, hits=hits).repeat(hits)
    expected = fcluster(ward(weights.repeat(hits, axis=0)), 5, "maxclust")
    assert adjusted_rand_score(expected, modes) == 1
    assert (np.diff(np.bincount(modes)) <= 0).all()


def test_misuse_is_named(som):
    with pytest.raises(InputError, match="Call fit first"):
        SOM().u_matrix()
    with pytest.raises(InputError, match="has 2 features, but the map has 1"):
        som.predict([[1, 2]])
    with pytest.raises(InputError, match="do not fit a map"):
        SOM.from_weights(np.ones((5, 2)), (2, 3))
    with pytest.raises(InputError, match="finite"):
        SOM.from_weights([[NAN]], (1, 1))
