"""Neither the live source nor the history reader takes an incomplete result for a complete one."""

import json
import socket
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from urllib.error import HTTPError
from urllib.parse import parse_qs
from urllib.request import urlopen

import pytest

from somwatch.errors import InputError
from somwatch.service.sources import prometheus
from somwatch.tables.formats import prometheus as history
from somwatch.times import SECOND, format_time
from tests.support.daemon import wait_for
from tests.support.plant_servers import WritablePrometheus
from tests.support.sources import NotingLink, running, source_settings
from tests.support.tables import read

START = int(time.time()) // 60 * 60 - 1200
STEP_TIMES = [START + 60 * index for index in range(5)]


def write_sample(server, name, value, timestamp, **labels):
    server.write(name, value, age=time.time() - timestamp, **labels)


def set_clock(monkeypatch, timestamp):
    for module in (prometheus, history):
        monkeypatch.setattr(module, "wall_clock", lambda: timestamp * SECOND)


def build_settings(url, **overrides):
    return {"kind": "prometheus", "url": url, "query": ["flow"], "every": "1m"} | overrides


def build_link():
    """Return a link whose last reading is one step before `START`."""
    link = NotingLink()
    link.state = {"earlier": [(START - 60) * SECOND]}
    return link


def read_history(url, **overrides):
    settings = {"query": ["flow"], "machine_column": "machine", "from": format_time(START * SECOND)}
    return read(url, **settings | overrides)


def get_values(dataset, machine):
    return dataset.histories[machine].readings().values[:, 0].tolist()


@pytest.fixture(scope="module")
def server(program, tmp_path_factory):
    with WritablePrometheus(program("prometheus"), tmp_path_factory.mktemp("server")) as server:
        for index, timestamp in enumerate(STEP_TIMES):
            for machine in ("p101", "p102"):
                write_sample(server, "flow", index, timestamp - 1, machine=machine)
        yield server


@pytest.fixture
def proxy(server, monkeypatch):
    """Forwards to `server`. `rewrite(response)` returns the status and body for a `flow` query."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            form = form or self.path.partition("?")[2]
            try:
                response = urlopen(f"{server.url}/api/v1/query_range?{form}")
            except HTTPError as error:
                response = error
            with response:
                status, body = response.status, response.read()
            if proxy.rewrite and "flow" in parse_qs(form)["query"][0]:
                status, body = proxy.rewrite(json.loads(body))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            """Keep the access log out of the test output."""

    set_clock(monkeypatch, STEP_TIMES[-1] + 30)
    with HTTPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.rewrite, proxy.url = None, f"http://127.0.0.1:{proxy.server_port}"
        Thread(target=proxy.serve_forever, args=[0.02]).start()
        yield proxy
        proxy.shutdown()


def encode_first_series(response, **fields):
    del response["data"]["result"][1:]
    return json.dumps(response | fields).encode()


INCOMPLETE_RESPONSES = {
    "isPartial": lambda response: (200, encode_first_series(response, isPartial=True)),
    "warning": lambda response: (200, encode_first_series(response, warnings=["store is down"])),
    "status 206": lambda response: (206, encode_first_series(response)),
    "status 503": lambda response: (503, encode_first_series(response)),
    "error with data": lambda response: (200, encode_first_series(response, status="error")),
    "truncated": lambda response: (200, json.dumps(response).encode()[:-3]),
    "empty body": lambda response: (200, b""),
    "no data": lambda response: (200, b'{"status": "success"}'),
}


@pytest.mark.parametrize("kind", INCOMPLETE_RESPONSES)
def test_incomplete_response_fails_history_and_is_retried_live(proxy, kind):
    proxy.rewrite = INCOMPLETE_RESPONSES[kind]
    with pytest.raises(InputError, match=r"partial|truncated|no result"):
        read_history(proxy.url)
    with running(build_settings(proxy.url), build_link(), wait=False) as link:
        wait_for(lambda: link.problems)
        assert (link.is_up, link.seen) == (False, [])
        proxy.rewrite = None
        wait_for(lambda: 4 in link.values("p102"))
    assert link.values("p101") == link.values("p102") == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("warning", "allow_partial"), [("PromQL warning: bad quantile", False), ("store is down", True)]
)
def test_annotation_or_allowed_partial_result_is_used_and_reported(proxy, warning, allow_partial):
    proxy.rewrite = lambda response: (200, encode_first_series(response, warnings=[warning]))
    dataset = read_history(proxy.url, allow_partial_response=allow_partial)
    assert get_values(dataset, "p101") == [0, 1, 2, 3, 4]
    assert any(warning in note for note in dataset.log.notes)
    settings = build_settings(proxy.url, allow_partial_response=allow_partial)
    with running(settings, build_link()) as link:
        wait_for(lambda: 4 in link.values())
    assert warning in link.warnings[0]


def test_failed_remote_read_is_partial(program, tmp_path):
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        server = WritablePrometheus(program("prometheus"), tmp_path)
        url = f"http://127.0.0.1:{closed_port.getsockname()[1]}/read"
        config = {"remote_read": [{"url": url, "read_recent": True}]}
        (tmp_path / "prometheus.yml").write_text(json.dumps(config))
        with server:
            write_sample(server, "flow", 1, START + 30, machine="p101")
            with pytest.raises(InputError, match=r"is partial.*--allow-partial-response"):
                read_history(server.url)
            with running(build_settings(server.url), wait=False) as link:
                wait_for(lambda: any("is partial" in problem for problem in link.problems))


def test_empty_steps_are_queried_again_when_samples_resume(proxy):
    def return_empty_twice(response):
        if len(empty_responses) < 2:
            empty_responses.append(response)
            response["data"]["result"] = []
        return 200, json.dumps(response).encode()

    empty_responses, proxy.rewrite = [], return_empty_twice
    with pytest.raises(InputError, match="has no data for flow"):
        read_history(proxy.url)
    with running(build_settings(proxy.url), build_link()) as link:
        wait_for(lambda: 4 in link.values())
    assert link.values() == [0, 1, 2, 3, 4]


def test_range_over_the_sample_limit_is_queried_step_by_step(proxy):
    def limit_samples(response):
        if any(len(series["values"]) > 1 for series in response["data"]["result"]):
            return 422, b'{"status": "error", "error": "too many samples"}'
        return 200, json.dumps(response).encode()

    proxy.rewrite = limit_samples
    settings = build_settings(
        proxy.url, query=["flow", 'one=label_replace(vector(1), "machine", "p101", "", "")']
    )
    with running(settings, build_link()) as link:
        wait_for(lambda: len(link.values(sensor="one")) == 5)
    assert link.values() == [0, 1, 2, 3, 4]


def test_history_shorter_than_the_requested_range_is_reported(proxy):
    assert not any("only from" in note for note in read_history(proxy.url).log.notes)
    dataset = read_history(proxy.url, **{"from": format_time((START - 3600) * SECOND)})
    assert any(f"only from {format_time(START * SECOND)}" in note for note in dataset.log.notes)


def test_query_string_of_the_url_reaches_no_message(proxy):
    assert read_history(f"{proxy.url}/?token=s3cret").name == f"{proxy.url}/"
    with pytest.raises(InputError, match="parse error") as error:
        read_history(f"{proxy.url}/?token=s3cret", query=["rate("])
    assert "s3cret" not in str(error.value)


@pytest.mark.parametrize(
    ("scrape_seconds", "is_recorded", "overrides"),
    [(9, False, {}), (25, True, {}), (25, False, {"query_delay": "27s"})],
)
def test_step_is_read_only_after_its_slowest_scrape(
    program, tmp_path, monkeypatch, scrape_seconds, is_recorded, overrides
):
    link, step_time = build_link(), START + 60
    with WritablePrometheus(program("prometheus"), tmp_path) as server:
        if is_recorded:
            write_sample(server, "scrape_duration_seconds", scrape_seconds, START - 1)
        write_sample(server, "flow", 0, START - 1, machine="fast")
        write_sample(server, "flow", 1, step_time - 1, machine="fast")
        settings = build_settings(server.url, **overrides)

        set_clock(monkeypatch, step_time + scrape_seconds - 2)  # The slow scrape is in progress.
        with running(settings, link):
            wait_for(lambda: link.values("fast"))
            time.sleep(0.1)  # A premature poll would follow at once.
        assert link.values("fast") == [0]
        if not overrides:
            assert get_values(read_history(server.url), "fast") == [0]

        write_sample(server, "flow", 1, step_time - 1, machine="slow")
        set_clock(monkeypatch, step_time + scrape_seconds + 3)
        with running(settings, link):
            wait_for(lambda: link.values("slow"))
    assert (link.values("fast"), link.values("slow")) == ([0, 1], [1])


def test_token_with_a_line_break_is_rejected_without_being_quoted(server, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret\rmore")
    settings = build_settings(server.url, token={"env": "TOKEN"})
    with pytest.raises(InputError, match=r"^The environment variable TOKEN must hold one line"):
        prometheus.PrometheusSource(source_settings(settings))
