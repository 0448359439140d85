"""What holds for every kind of source, against its real server."""

import re
from pathlib import Path
from typing import get_args

import pytest

from somwatch.service.sources import KINDS, build_source
from somwatch.settings.loader import load_config
from somwatch.settings.sources import SourceSettings
from tests.support import plant_servers
from tests.support.sources import eventually, running

SAMPLES = Path(__file__).parents[2] / "configs" / "sources"


def test_every_kind_of_settings_has_a_source():
    assert {kind.__struct_config__.tag for kind in get_args(SourceSettings)} == KINDS.keys()


@pytest.mark.parametrize("kind", KINDS)
def test_sample_config_builds(kind, program, tmp_path, monkeypatch):
    text = (SAMPLES / f"{kind}.yaml").read_text()
    (tmp_path / "config.yaml").write_text(text)
    for name in set(re.findall(r"([\w-]+)(?:\.key)?\.pem", text)) - {"key"}:
        plant_servers.make_certificate(program, tmp_path, name)
    for name in re.findall(r"\{env: (\w+)\}", text):
        monkeypatch.setenv(name, "hunter2")
    for name in re.findall(r"\{file: (\S+)\}", text):
        (tmp_path / name).write_text("hunter2")

    sources = load_config(tmp_path / "config.yaml").sources
    names = {build_source(settings).name for settings in sources}

    assert {settings.__struct_config__.tag for settings in sources} == {kind}
    assert len(names) == len(sources)
    assert "hunter2" not in repr((sources, names))


@pytest.mark.parametrize("kind", KINDS)
def test_delivers_waits_for_the_disk_and_outlives_its_server(kind, program, tmp_path, monkeypatch):
    monkeypatch.setattr("somwatch.service.sources.kafka_cluster.PATIENCE_SECONDS", 1)
    with getattr(plant_servers, kind)(program, tmp_path) as plant, running(plant.settings) as link:
        plant.send(1.5)
        eventually(lambda: 1.5 in link.values())

        link.disk_full = True
        plant.send(2.5)
        eventually(lambda: link.waiting)
        plant.send(3.5)
        link.disk_full = False
        eventually(lambda: 3.5 in link.values())
        assert link.values() == sorted(link.values())

        plant.server.stop()
        try:
            eventually(lambda: not link.is_up)
        finally:
            plant.server.start()
        eventually(lambda: link.is_up)
        plant.send(4.5)
        eventually(lambda: 4.5 in link.values())
        assert not link.rejected
