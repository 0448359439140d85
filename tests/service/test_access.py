import ssl
import subprocess

import pytest

from somwatch.errors import InputError
from somwatch.service.access import build_access
from somwatch.settings.secret import Secret
from somwatch.settings.service import ServeSettings, TokenSettings
from tests.support.daemon import as_rows
from tests.support.plant import healthy

TOKENS = "tokens: {read: {file: read}, ingest: {env: INGEST}, admin: {file: admin}}"
ROW = as_rows("p1", healthy(1))


@pytest.fixture
def guarded(serve, folder, monkeypatch):
    (folder / "read").write_bytes(b"\xef\xbb\xbfread-secret\r\n")
    (folder / "admin").write_text("admin-secret\n")
    monkeypatch.setenv("INGEST", "ingest-secret")
    with serve(TOKENS) as daemon:
        yield daemon


def bearer(role):
    return {"Authorization": f"Bearer {role}-secret"}


@pytest.mark.parametrize("listen", [":1", "0.0.0.0:1", "[::]:1", "plant.example:1"])
def test_a_wider_address_needs_tokens_or_an_opt_out(listen, monkeypatch):
    with pytest.raises(InputError, match="no token is set"):
        build_access(ServeSettings(listen=listen))
    monkeypatch.setenv("TOKEN", "x")
    assert build_access(
        ServeSettings(listen=listen, tokens=TokenSettings(Secret(env="TOKEN")))
    ).tokens
    assert not build_access(ServeSettings(listen=listen, allow_unauthenticated=True)).only_local


def test_the_default_address_is_loopback():
    assert build_access(ServeSettings()).only_local


def test_each_token_opens_its_own_routes(guarded):
    routes = {
        ("GET", "/metrics"): "read",
        ("GET", "/api/v1/events"): "read",
        ("GET", "/api/v1/machines/p1/readings"): "read",
        ("POST", "/api/v1/readings"): "ingest",
        ("POST", "/write"): "ingest",
        ("POST", "/api/v1/machines/p1/waveform"): "ingest",
        ("POST", "/-/reload"): "admin",
        ("DELETE", "/api/v1/machines/p1/maintenance"): "admin",
    }
    for (method, path), needed in routes.items():
        assert guarded.request(method, path).status == 401
        assert guarded.request(method, path, headers=bearer("wröng")).status == 401
        for role in ("read", "ingest", "admin"):
            status = guarded.request(method, path, headers=bearer(role)).status
            assert status in ((200, 204, 400) if role in (needed, "admin") else (403,))
    assert [guarded.get(path).status for path in ("/", "/-/healthy", "/-/ready")] == [200] * 3
    assert (
        guarded.post("/api/v1/readings", ROW, {"Authorization": "Token ingest-secret"}).status
        == 200
    )


def test_a_reload_rotates_tokens_and_shows_none(guarded, folder, caplog):
    caplog.set_level("DEBUG", "somwatch")
    (folder / "read").write_text("new-secret")
    assert guarded.post("/-/reload", headers=bearer("admin")).status == 200
    assert guarded.get("/metrics", bearer("read")).status == 401
    shown = [guarded.get(path, bearer("new")) for path in ("/metrics", "/api/v1/status")]
    assert [reply.status for reply in shown] == [200, 200]
    assert "-secret" not in f"{shown} {caplog.text} {guarded.daemon.plan}"


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "empty"},
        {"Host": "rebound.example", "Sec-Fetch-Site": "same-origin"},
        {"Host": "localhost.rebound.example"},
    ],
)
def test_a_page_from_another_origin_can_neither_post_nor_read(daemon, headers):
    assert daemon.post("/api/v1/readings", ROW, headers).status == 403
    assert daemon.get("/api/v1/machines", headers).status == 403
    assert daemon.metric("somwatch_readings_accepted_total") == 0


def test_our_own_page_gets_through_also_behind_a_proxy(serve):
    with serve("external_url: 'https://plant.example/somwatch'") as daemon:
        for headers in (
            {"Origin": daemon.url},
            {"Origin": "https://plant.example"},
            {"Host": "plant.example", "Sec-Fetch-Site": "same-origin"},
        ):
            assert daemon.post("/-/reload", headers=headers).status == 200
        assert daemon.metric("somwatch_build_info", page_url="https://plant.example/somwatch/") == 1


def test_tls(serve, folder, program):
    request = "req -x509 -newkey ed25519 -nodes -keyout key.pem -out cert.pem -subj /CN=somwatch"
    command = [program("openssl"), *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    trusting = ssl.create_default_context(cafile=folder / "cert.pem")
    with serve("tls: {cert_file: cert.pem, key_file: key.pem}", tls=trusting) as daemon:
        assert daemon.url.startswith("https://")
        (folder / "key.pem").write_text("no key")
        assert "cannot be used for TLS" in daemon.post("/-/reload").text
        assert daemon.post("/api/v1/readings", ROW).status == 200
