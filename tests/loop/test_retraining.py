"""Retraining a fleet, and the check that a new model hides no wear."""

import asyncio
import json

import numpy as np
import pytest

from somwatch.lifecycle.catalog import build_catalog
from somwatch.modelfile import load_model, save_model
from somwatch.service.replacements import check_replacements
from somwatch.service.state.archive import Archive
from somwatch.settings.config import Config, override
from tests.loop.plant import SPELL
from tests.support.daemon import wait_for
from tests.support.plant import changed, fit, healthy


@pytest.fixture(scope="module")
def histories():
    later = healthy(3000, 7, sensors=6)
    return {"p1": later, "p2": changed(later, "s3", by=np.linspace(0, 12, 3000))}


@pytest.fixture(scope="module")
def retrained(histories):
    """p1's is sound, and p2's has learned wear."""
    return {name: fit(history) for name, history in histories.items()}


def test_a_fleet_is_compared_promoted_and_rolled_back_by_folder(plant, model, histories, retrained):
    served, new, data = (plant.folder / name for name in ("models", "new", "data"))
    data.mkdir()
    for name, candidate in retrained.items():
        save_model(candidate, new / f"{name}.somw")
        plant.csv(f"data/{name}.csv", histories[name])
    by_files = json.loads(plant.run("compare", served, new, data, "--json").out)["machines"]
    assert [(m["machine"], bool(m["objections"])) for m in by_files] == [
        ("p2", True),
        ("p1", False),
    ]
    with plant.serving():
        assert "notices less" in plant.run("compare", "p2*", new, data).out
        earlier = plant.candidate(healthy(3000, 8, sensors=6))
        assert plant.run("promote", "p2", earlier).code == 0
        promoted = plant.run("promote", new)
        assert promoted.code == 2 and "lost sensitivity in s3" in promoted.out
        assert [plant.model_id(), plant.model_id("p2")] == [
            retrained["p1"].id,
            load_model(earlier).id,
        ]
        assert plant.run("rollback", new).code == 0
        assert [plant.model_id(), plant.model_id("p2")] == [model.id, load_model(earlier).id]
        assert plant.run("promote", "p2", new, "--force").code == 0
        assert plant.model_id("p2") == retrained["p2"].id
        assert [plant.run("rollback", target).code for target in (served, "*", "*")] == [0, 0, 2]
        assert plant.model_id("p2") == model.id
    assert not list((plant.folder / "state/versions").glob("*/*.somw"))


def test_a_candidate_may_not_be_quiet_on_an_alarm_that_nobody_called_normal(plant, histories):
    candidate = plant.candidate(changed(histories["p1"], "s3", by=10))
    with plant.serving():
        event = plant.event(s3=10, length=SPELL)
        refusal = plant.run("promote", "p1", candidate)
    assert refusal.code == 2 and f"(event {event['id']}), which nobody called normal" in refusal.err


def test_a_replaced_file_is_checked_even_if_the_daemon_was_stopped(plant, retrained):
    with plant.serving():
        wait_for(lambda: len(list(plant.folder.glob("state/trusted/*.somw"))) == 2)
    for name, candidate in retrained.items():
        save_model(candidate, plant.folder / f"models/{name}.somw")
    for _ in range(2):
        with plant.serving() as daemon:
            [suspect] = wait_for(lambda: daemon.samples("somwatch_model_suspect"))
            assert suspect.labels == {"machine": "p2"}
            assert "s3" in daemon.machine("p2")["model_objections"][0]
    with plant.serving() as daemon:
        wait_for(lambda: daemon.metric("somwatch_model_suspect"))
        assert plant.run("promote", "p2", plant.folder / "models/p2.somw", "--force").code == 0
        wait_for(lambda: not daemon.metric("somwatch_model_suspect"))
    assert len(list(plant.folder.glob("state/trusted/*.somw"))) == 2


def test_a_replaced_file_is_checked_when_its_first_machine_comes(plant, retrained):
    with plant.serving():
        wait_for(lambda: len(list(plant.folder.glob("state/trusted/*.somw"))) == 2)
    save_model(retrained["p2"], plant.folder / "models/p2.somw")
    serve = {"models": [str(plant.folder / "models")], "state_dir": str(plant.folder / "state")}
    catalog = build_catalog(override(Config(), {"serve": serve}))
    archive = Archive(plant.folder / "state")
    assert asyncio.run(check_replacements(catalog, [], archive)) == {}
    assert list(asyncio.run(check_replacements(catalog, ["p2"], archive))) == ["p2"]


def test_only_what_the_ledger_needs_is_kept(plant):
    def kept():
        return sorted(path.suffix for path in plant.folder.glob("state/versions/p1/*.*"))

    with plant.serving():
        events = plant.event(s3=10), plant.event(s1=-10)
        for event in events:
            assert plant.judge(event, "normal").status == 200
        assert kept() == [".json", ".readings", ".readings", ".somw"]
        for event in events:
            plant.run("verdict", event["id"], "--undo")
        assert kept() == [".json"]
