import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_digits

from somwatch import SOM, InputError, LVQClassifier
from somwatch.som.lvq import lvq1

NAN = np.nan


def test_the_winner_is_drawn_to_its_class_and_pushed_from_others():
    weights = np.array([[0.0, 10.0], [0.0, 10.0]])
    rows = np.array([[2.0, 4.0], [8.0, NAN]])
    lvq1(weights, np.array([0, 1]), rows, np.array([0, 0]), np.array([0.5, 0.25]))
    assert_array_equal(weights.T, [[1, 2], [10.5, 10]])


def test_it_reads_digits_with_gaps_better_than_the_labelled_map():
    rows, digits = load_digits(return_X_y=True)
    rows[np.random.default_rng(0).random(rows.shape) < 0.1] = NAN
    lvq = LVQClassifier(SOM((7, 7)), random_state=0).fit(rows[::2], digits[::2])
    by_map = lvq.som_.label_units(rows[::2], digits[::2])[lvq.som_.predict(rows[1::2])]
    assert lvq.score(rows[1::2], digits[1::2]) > max(0.88, np.mean(by_map == digits[1::2]))


def test_backends_agree(on_each_backend):
    rows = np.random.default_rng(0).normal(size=(200, 3))
    rows[::9, 1] = NAN
    lvq = LVQClassifier(random_state=0)
    assert_array_equal(*on_each_backend(lambda: lvq.fit(rows, rows[:, 0] > 0).prototypes_))


@pytest.mark.parametrize("classes", [1, 2, 3, 7])
def test_one_example_of_each_class_is_enough(classes):
    rows, names = np.eye(7)[:classes], list("abcdefg")[:classes]
    assert LVQClassifier(random_state=0).fit(rows, names).predict(rows * 0.9).tolist() == names


def test_a_class_outvoted_on_every_unit_still_gets_a_prototype():
    rows, labels = [[0, 0]] * 20 + [[5, NAN]], ["usual"] * 20 + ["rare"]
    lvq = LVQClassifier(SOM((1, 1))).fit(rows, labels)
    assert lvq.predict([[0, 0], [4, 0]]).tolist() == ["usual", "rare"]


def test_bad_input():
    with pytest.raises(InputError, match="one for each of 2 rows"):
        LVQClassifier().fit([[0], [1]], [0])
    with pytest.raises(InputError, match="Row 1 has no label"):
        LVQClassifier().fit([[0], [1]], [0, NAN])
    with pytest.raises(InputError, match="continuous"):
        LVQClassifier().fit([[0], [1]], [0.2, 0.7])
    with pytest.raises(InputError, match="Row 1 has no values"):
        LVQClassifier().fit([[0], [1]], [0, 1]).predict([[0], [NAN]])
