import json
import shutil
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

from somwatch.errors import InputError
from somwatch.modelfile import FORMAT, load_model, save_model
from tests.support.plant import fit, healthy, score


@pytest.fixture(scope="module")
def model():
    return fit(healthy(500))


@pytest.fixture
def saved(model, tmp_path):
    save_model(model, tmp_path / "pump.somw")
    return tmp_path / "pump.somw"


def edit_document(path, change):
    with ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(members["model.json"])
    change(document)
    with ZipFile(path, "w") as archive:
        for name, content in (members | {"model.json": json.dumps(document)}).items():
            archive.writestr(name, content)


def test_a_loaded_model_is_the_saved_one(model, saved):
    loaded, live = load_model(saved), healthy(50, seed=1)
    assert (loaded.id, loaded.summary, loaded.settings) == (model.id, model.summary, model.settings)
    np.testing.assert_array_equal(score(loaded, live).score, score(model, live).score)


def test_the_same_data_and_seed_give_the_same_file_on_both_back_ends(tmp_path, monkeypatch):
    for backend in ("numpy", "numba"):
        monkeypatch.setenv("SOMWATCH_BACKEND", backend)
        save_model(fit(healthy(1500)), tmp_path / backend)
    assert (tmp_path / "numpy").read_bytes() == (tmp_path / "numba").read_bytes()


def test_other_data_gives_another_id(model):
    assert fit(healthy(500, seed=1)).id != model.id


def test_damage_anywhere_is_refused_by_name_or_harmless(model, saved):
    whole, random, refused = saved.read_bytes(), np.random.default_rng(0), 0
    for place in random.integers(len(whole), size=120):
        flipped = whole[:place] + bytes([whole[place] ^ 0x41]) + whole[place + 1 :]
        for content in (flipped, whole[:place]):
            saved.write_bytes(content)
            try:
                assert load_model(saved).id == model.id
            except InputError as error:
                assert "pump.somw is damaged" in str(error)
                refused += 1
    assert refused > 180


@pytest.mark.parametrize("released", [False, True])
def test_an_edited_number_is_refused(saved, released):
    if released:
        shutil.copy(Path(__file__).parents[1] / "fixtures" / "format-1" / "p101.somw", saved)
    edit_document(saved, lambda document: document["numbers"].update({"rules.mapped": 99}))
    with pytest.raises(InputError, match="does not match its id"):
        load_model(saved)


def test_a_newer_format_is_refused_by_name(saved):
    edit_document(saved, lambda document: document.update(format=FORMAT + 1, sensors=None))
    with pytest.raises(InputError, match=rf"pump\.somw has model format {FORMAT + 1}.*Upgrade"):
        load_model(saved)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"none\.somw: No such file"):
        load_model(tmp_path / "none.somw")
