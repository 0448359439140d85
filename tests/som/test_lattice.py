import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from somwatch.som import lattice

H = 0.8660


def matrix(text):
    return np.array([row.split() for row in text.split("/")], float)


@pytest.mark.parametrize(
    ("layout", "shape", "x", "y"),
    [
        (lattice.rectangular, (3, 2), [0, 1, 0, 1, 0, 1], [0, 0, 1, 1, 2, 2]),
        (lattice.hexagonal, (3, 2), [0, 1, 0.5, 1.5, 0, 1], [0, 0, H, H, 1.7321, 1.7321]),
        (lattice.hexagonal, (2, 3), [0, 1, 2, 0.5, 1.5, 2.5], [0, 0, 0, H, H, H]),
    ],
)
def test_positions_are_matlabs(layout, shape, x, y):
    assert_allclose(layout(*shape).T, [x, y], atol=1e-4)


def test_distances_are_matlabs():
    grid = lattice.rectangular(3, 2)
    box = "0 1 1 1 2 2 / 1 0 1 1 2 2 / 1 1 0 1 1 1 / 1 1 1 0 1 1 / 2 2 1 1 0 1 / 2 2 1 1 1 0"
    link = "0 1 1 2 2 3 / 1 0 2 1 3 2 / 1 2 0 1 1 2 / 2 1 1 0 2 1 / 2 3 1 2 0 1 / 3 2 2 1 1 0"
    assert_array_equal(lattice.box(grid), matrix(box))
    assert_array_equal(lattice.link(grid), matrix(link))
    assert_allclose(lattice.euclidean(matrix("0 0 / 1 1 / 2 2"))[0], [0, 1.4142, 2.8284], atol=1e-4)
    assert_array_equal(lattice.manhattan(matrix("1 1 / 1 2 / 3 4 / 5 6"))[0, 1:], [1, 5, 9])


def test_links_on_hexagons_follow_cube_coordinates():
    row, column = np.divmod(np.arange(63), 9)
    q = column - row // 2
    cube = np.column_stack([q, row, -q - row])
    steps = np.abs(cube[:, None] - cube).max(axis=2)
    assert_array_equal(lattice.link(lattice.hexagonal(7, 9)), steps)
    assert_array_equal(lattice.link(lattice.hexagonal(7, 9), slice(20, 25)), steps[20:25])


def test_a_random_lattice_is_irregular_connected_and_about_one_apart():
    positions = lattice.jittered(8, 8, np.random.default_rng(0))
    nearest = np.sort(lattice.euclidean(positions))[:, 1]
    assert nearest.min() > 0.7 and nearest.max() < 1.3 and nearest.std() > 0.02
    assert_array_equal(lattice.link(positions), lattice.link(lattice.hexagonal(8, 8)))


@pytest.mark.parametrize(
    ("name", "at_two"),
    [
        ("gaussian", np.exp([0, -1 / 8, -1 / 2, -9 / 8])),
        ("bubble", [1, 1, 1, 0]),
        ("triangular", [1, 2 / 3, 1 / 3, 0]),
    ],
)
def test_neighbourhoods(name, at_two):
    pulls = lattice.NEIGHBOURHOODS[name](np.arange(4.0), np.array([[2.0], [0.0]]))
    assert_allclose(pulls, [at_two, [1, 0, 0, 0]])


@pytest.mark.parametrize("distance", lattice.DISTANCES.values())
@pytest.mark.parametrize(
    ("name", "error"), [("rectangular", 0), ("hexagonal", 0), ("random", 1 / 256)]
)
def test_rings_keep_the_distances(name, error, distance):
    positions = lattice.LATTICES[name](9, 13, np.random.default_rng(0))
    rings = lattice.Rings.of(positions, distance, lattice.gaussian)
    assert_allclose(rings.radii[rings.index], distance(positions), atol=error + 1e-12)


def test_rings_of_a_large_map_are_built_in_parts():
    positions = lattice.rectangular(40, 41)
    rings = lattice.Rings.of(positions, lattice.euclidean, lattice.gaussian)
    assert_array_equal(rings.radii[rings.index], lattice.euclidean(positions))
