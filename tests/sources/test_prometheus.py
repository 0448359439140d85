import time
from itertools import pairwise

import pytest

from somwatch.service.sources import prometheus
from somwatch.times import SECOND
from tests.support import plant_servers
from tests.support.sources import NotingLink, contents, eventually, running

HUNTER2_BCRYPT = "$2b$04$XomncU5f9VXTXcyyrGFRK.5bQ0HhO6b.LogcZWrtJjjp7wV35O5mK"


@pytest.fixture(scope="module")
def plant(program, tmp_path_factory):
    with plant_servers.prometheus(program, tmp_path_factory.mktemp("prometheus")) as plant:
        plant.send(1.0)
        yield plant


def test_queries_make_whole_rows_and_a_bad_one_costs_only_itself(plant):
    plant.server.write("temp", 40.0, unit="7", place="inlet")
    plant.server.write("temp", 50.0, unit="7", place="outlet")
    query = ['temp{place=~".+"}', "rise = max by (unit) (temp) - 40", "temp{", "absent_one", "flow"]
    names = {"query": query, "machine": "p{unit}", "sensor": "{place}_{__name__}"}
    row = {"inlet_temp": 40, "outlet_temp": 50, "rise": 10}
    with running(plant.settings | names) as link:
        eventually(lambda: link.seen and link.seen[-1][::2] == ("p7", row))
    assert link.warnings[0].startswith("temp{: ")
    assert link.warnings[1:] == ["absent_one finds no series."]
    assert link.rejected.keys() == {"unmapped"}


def test_a_series_that_has_stopped_is_not_repeated(plant):
    plant.server.write("level", 1.0, age=120, machine="stopped")
    plant.server.write("level", 2.0, machine="p101")
    with running(plant.settings | {"query": ["level"]}) as link:
        eventually(lambda: link.values(sensor="level"))
    assert not link.values("stopped", "level")


def test_two_series_for_one_sensor_are_refused(plant):
    twice = 'flow=flow or label_replace(flow * 2, "job", "b", "", "")'
    with running(plant.settings | {"query": [twice]}) as link:
        eventually(lambda: link.rejected["unmapped"])
    assert not link.seen


def test_steps_missed_in_a_stall_are_made_up_once_each(plant):
    with running(plant.settings | {"every": "10ms"}) as link:
        eventually(link.values)
        link.disk_full = True
        time.sleep(0.8)  # more steps than one request takes
        link.disk_full, resumed = False, time.time()
        eventually(lambda: link.seen[-1][1] > resumed * 1e6)
    assert {after[1] - before[1] for before, after in pairwise(link.seen)} == {10_000}


def test_steps_missed_in_a_restart_are_made_up_in_requests_of_bounded_size(plant, monkeypatch):
    monkeypatch.setattr(prometheus, "_MAX_POINTS", 20)
    stopped, link, sizes = (int(time.time()) - 100) * SECOND, NotingLink(), []
    link.state = {"p101": [stopped]}
    submit = link.submit
    link.submit = lambda batch: sizes.append(len(contents(batch))) or submit(batch)
    settings = {"query": ["flow=vector(1)"], "machine": "p101", "every": "1s"}
    with running(plant.settings | settings, link):
        eventually(lambda: len(link.seen) >= 90)
    assert link.state["p101"][:90] == [stopped + step * SECOND for step in range(90)]
    assert 1 < max(sizes) <= 20


def test_victoria_metrics_is_asked_only_for_what_it_has_stopped_holding_back(program, tmp_path):
    now = int(time.time())
    with plant_servers.VictoriaMetrics(program("victoria-metrics"), tmp_path) as server:
        server.write('flow{machine="p101"}', [(1000 * at, at) for at in range(now - 90, now + 60)])
        settings = {"kind": "prometheus", "url": server.url, "query": ["flow"], "every": "1s"}
        link = NotingLink()
        link.state = {"p101": [(now - 60) * SECOND]}
        with running(settings, link):
            eventually(lambda: now - 31 in link.values())
    assert link.values()[:29] == list(range(now - 59, now - 30))
    assert [at // SECOND for _, at, _ in link.seen] == link.values()
    assert not link.warnings


def test_a_source_whose_every_query_fails_is_down(plant):
    with running(plant.settings | {"query": ["rate("]}, wait=False) as link:
        eventually(lambda: any("parse error" in problem for problem in link.problems))
    assert not link.is_up


def test_tls_and_a_password(program, tmp_path, monkeypatch):
    cert, key = plant_servers.make_certificate(program, tmp_path, "prometheus")
    web = tmp_path / "web.yml"
    web.write_text(
        f"tls_server_config: {{cert_file: {cert}, key_file: {key}}}\n"
        f"basic_auth_users: {{me: {HUNTER2_BCRYPT}}}"
    )
    flag = f"--web.config.file={web}"
    with plant_servers.WritablePrometheus(program("prometheus"), tmp_path, flag) as server:
        settings = {"kind": "prometheus", "url": f"https://127.0.0.1:{server.port}"}
        settings |= {"query": ["flow=vector(2)"], "machine": "p101", "tls": {"ca_file": cert}}
        settings |= {"username": "me", "password": {"env": "PASSWORD"}}
        monkeypatch.setenv("PASSWORD", "wrong")
        with running(settings, wait=False) as link:
            assert "status 401" in eventually(lambda: link.problems)[0]
            monkeypatch.setenv("PASSWORD", "hunter2")
            assert eventually(link.values)[0] == 2
        with running(settings | {"tls": None}, wait=False) as link:
            assert "certificate verify failed" in eventually(lambda: link.problems)[0]
