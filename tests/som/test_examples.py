import re
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from somwatch import SOM

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path, str(EXAMPLES)])

    def run_example(name):
        names = runpy.run_path(str(EXAMPLES / f"{name}.py"))
        assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        return SimpleNamespace(**names)

    return run_example


def test_the_chain_fills_the_triangle(run):
    example = run("triangle")
    weights = example.som.weights_
    shares = np.linalg.solve(np.c_[example.corners, np.ones(3)].T, np.c_[weights, np.ones(60)].T)
    assert shares.min() > 0 and shares.max(axis=1).min() > 0.75
    assert example.som.quantization_error(example.points) < 0.045
    assert np.linalg.norm(np.diff(weights, axis=0), axis=1).max() < 0.13


def test_the_sheet_unfolds_over_the_square(run):
    example = run("square")
    assert example.folds[0] > 20 and example.folds[-1] == 0
    assert np.ptp(example.som.weights_, axis=0).min() > 0.75
    assert example.som.topographic_error(example.points) < 0.01


def test_the_chain_goes_round_the_circle_in_order(run):
    units = run("circle").som.weights_ @ [1, 1j]
    turns = np.angle(units[1:] / units[:-1])
    assert abs(np.sign(turns).sum()) == 29 and abs(turns.sum()) > 5.5
    assert abs(np.abs(units) - 1).max() < 0.05


def test_the_sheet_learns_the_parabola(run):
    example = run("parabola")
    assert example.som.quantization_error(example.points) < 0.2
    assert np.abs(example.recalled - example.x**2).mean() < 0.3


def test_density_is_matched_less_than_in_proportion(run):
    example = run("density")
    assert 2 < example.dense / example.sparse < 6


def test_the_tectum_orders_itself(run):
    example = run("willshaw_malsburg")
    before, after = (SOM.from_weights(w, (8, 8)) for w in (example.before, example.fields))
    assert len(before.folds()) > 20 and len(after.folds()) == 0
    assert np.linalg.norm(example.fields - example.cells, axis=1).mean() < 1.2


def test_the_manuals_code_runs():
    page, names = (EXAMPLES.parent / "docs" / "som.md").read_text("utf-8"), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert names["errors"].mean() < 0.15 and names["search"].best_score_ > 0.9
