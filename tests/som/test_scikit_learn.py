import pickle

import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from somwatch import SOM, InputError, LVQClassifier

X, Y = load_iris(return_X_y=True)


def test_a_clone_has_the_options_and_not_the_training():
    som = SOM((3, 4), lattice="hexagonal", random_state=1).fit(X)
    twin = clone(som)
    assert repr(twin) == "SOM(shape=(3, 4), lattice='hexagonal', random_state=1)"
    assert not hasattr(twin, "weights_")
    assert_array_equal(twin.fit_predict(X), pickle.loads(pickle.dumps(som)).predict(X))


def test_the_map_is_a_step_of_a_pipeline():
    last = make_pipeline(StandardScaler(), SOM((3, 3), random_state=0)).fit(X)
    assert last.score_samples(X[:1] + 9)[0] < last.score_samples(X).min()
    middle = make_pipeline(SOM((3, 3), random_state=0), LogisticRegression(max_iter=500))
    assert middle.fit(X, Y).score(X, Y) > 0.9


def test_grid_search_prefers_the_map_that_fits():
    search = GridSearchCV(SOM(random_state=0), {"shape": [(1, 1), (5, 5)]}, cv=3).fit(X)
    assert search.best_params_ == {"shape": (5, 5)}


def test_grid_search_reaches_the_classifiers_map():
    pipeline = make_pipeline(StandardScaler(), LVQClassifier(SOM(), epochs=3, random_state=0))
    search = GridSearchCV(pipeline, {"lvqclassifier__som__shape": [(1, 2), (6, 6)]}, cv=3).fit(X, Y)
    assert is_classifier(pipeline) and search.best_score_ > 0.88
    assert (
        search.best_estimator_[-1].som_.shape_ == search.best_params_["lvqclassifier__som__shape"]
    )


def test_frames_with_nulls_are_arrays_with_gaps():
    som, columns = SOM.from_weights([[0, 0], [5, 5]], (1, 2)), {"a": [1, None], "b": [0, 4]}
    for frame in (
        pl.DataFrame(columns),
        pd.DataFrame(columns),
        pd.DataFrame(columns, dtype="Int64"),
    ):
        assert_array_equal(som.quantize(frame), [[0, 1], [1, 1]])


def test_an_unknown_option_is_named():
    with pytest.raises(InputError, match='Did you mean "sigma"'):
        SOM().set_params(sigmas=1)
