from collections import namedtuple
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest

from somwatch.detect import Model
from somwatch.errors import InputError
from somwatch.modelfile import load_model, save_model, schema
from tests.support.plant import fit, healthy

RELEASED = Path(__file__).parents[1] / "fixtures" / "format-1" / "p102.somw"


@pytest.fixture(scope="module")
def model():
    return fit(healthy(500))


def test_the_schema_names_all_that_a_model_holds(model):
    assert {field.name for field in fields(Model)} == {*schema.DESCRIPTION, *schema.PARTS}
    for part, names in schema.PARTS.items():
        assert set(getattr(model, part)._fields) == set(names.split())


def add_a_field(monkeypatch, model):
    holds = namedtuple("Holds", ["added", *model.holds._fields])
    monkeypatch.setitem(schema._TYPES, "holds", holds)
    monkeypatch.setitem(schema.PARTS, "holds", schema.PARTS["holds"] + " added")
    monkeypatch.setitem(schema.DEFAULTS, "holds.added", lambda old: np.ones(len(old["sensors"])))


def test_old_models_open_under_their_ids_after_a_field_is_added(model, tmp_path, monkeypatch):
    save_model(model, tmp_path / "old.somw")
    before = {path: load_model(path) for path in (RELEASED, tmp_path / "old.somw")}
    add_a_field(monkeypatch, model)
    for path, old in before.items():
        new = load_model(path)
        assert (new.id, new.holds.clear_after) == (old.id, old.holds.clear_after)
        assert new.holds.added.tolist() == [1] * len(old.sensors)


def test_a_field_or_revision_from_a_later_version_is_refused(model, tmp_path, monkeypatch):
    with monkeypatch.context() as later:
        add_a_field(later, model)
        save_model(load_model(RELEASED), tmp_path / "field.somw")
    with monkeypatch.context() as later:
        later.setattr("somwatch.modelfile.archive.SCORING_REVISION", 1000)
        save_model(model, tmp_path / "revision.somw")
    for name in ("field.somw", "revision.somw"):
        with pytest.raises(InputError, match="from a newer somwatch"):
            load_model(tmp_path / name)


def test_a_migrated_model_keeps_its_id_when_saved_and_loses_it_when_changed(tmp_path):
    save_model(load_model(RELEASED), tmp_path / "copy.somw")
    copy = load_model(tmp_path / "copy.somw")
    assert copy.id == load_model(RELEASED).id == "73f90e606aa9b816"
    assert replace(copy, holds=copy.holds._replace(clear_after=1)).id != copy.id


def test_the_id_covers_every_field_that_scores_and_the_revision(model, monkeypatch):
    ids = [model.id, replace(model, timed=False).id]
    for part in schema.PARTS.keys() - {"atlas"}:
        own = getattr(model, part)
        for name, value in own._asdict().items():
            ids.append(replace(model, **{part: own._replace(**{name: np.append(value, 1)})}).id)
    monkeypatch.setattr("somwatch.detect.model.SCORING_REVISION", 1000)
    ids.append(replace(model).id)
    assert len(set(ids)) == len(ids)
