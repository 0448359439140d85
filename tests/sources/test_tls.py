"""Every TLS client trusts a user's CA from plain `openssl req -x509`, and no other CA."""

import os
import subprocess
import sys

import pytest

from somwatch.modelfile import save_model
from tests.support.brokers import Mosquitto
from tests.support.daemon import daemon_in_thread
from tests.support.plant import fit, healthy
from tests.support.plant_servers import WritablePrometheus, make_certificate_chain
from tests.support.sources import eventually, running


@pytest.fixture(scope="module")
def server_chain(program, tmp_path_factory):
    return make_certificate_chain(program, tmp_path_factory.mktemp("tls"), "server")


@pytest.fixture(scope="module")
def unrelated_ca_file(program, tmp_path_factory):
    return make_certificate_chain(program, tmp_path_factory.mktemp("tls"), "unrelated")[0]


@pytest.fixture(params=["mqtt", "prometheus"])
def source_settings(request, program, tmp_path, server_chain):
    _, cert_file, key_file = server_chain
    if request.param == "mqtt":
        options = f"allow_anonymous true\ncertfile {cert_file}\nkeyfile {key_file}"
        server = Mosquitto(program("mosquitto"), tmp_path, options)
        settings = {"url": f"mqtts://127.0.0.1:{server.port}", "topic": "{machine}/{sensor}"}
    else:
        web_config = tmp_path / "web.yml"
        web_config.write_text(
            f"tls_server_config: {{cert_file: {cert_file}, key_file: {key_file}}}"
        )
        flag = f"--web.config.file={web_config}"
        server = WritablePrometheus(program("prometheus"), tmp_path, flag)
        settings = {"url": f"https://127.0.0.1:{server.port}", "query": ["flow"], "every": "50ms"}
    with server:
        yield {"kind": request.param, **settings}


def test_source_verifies_server_against_named_ca(
    source_settings, server_chain, unrelated_ca_file, monkeypatch
):
    ca_file = server_chain[0]
    trusted_settings = source_settings | {"tls": {"ca_file": ca_file}}
    with running(trusted_settings, wait=False) as link:
        assert eventually(lambda: link.is_up)

    localhost_url = source_settings["url"].replace("127.0.0.1", "localhost")
    for overrides, expected_error in [
        ({"tls": {"ca_file": unrelated_ca_file}}, "unable to get local issuer certificate"),
        ({"tls": None}, "unable to get local issuer certificate"),
        ({"url": localhost_url}, "Hostname mismatch"),
    ]:
        with running(trusted_settings | overrides, wait=False) as link:
            assert expected_error in eventually(lambda link=link: link.problems)[0]

    monkeypatch.setenv("SSL_CERT_FILE", str(ca_file))
    with running(source_settings, wait=False) as link:
        assert eventually(lambda: link.is_up)


def test_replay_verifies_daemon_against_ssl_cert_file(tmp_path, server_chain, unrelated_ca_file):
    ca_file, cert_file, key_file = server_chain
    save_model(fit(healthy(400)), tmp_path / "p101.somw")
    (tmp_path / "p101.csv").write_text("time,s0\n2026-01-01T00:00:00Z,1\n2026-01-01T00:01:00Z,2\n")
    config = f"serve: {{models: ., tls: {{cert_file: {cert_file}, key_file: {key_file}}}}}"

    with daemon_in_thread(tmp_path, config) as daemon:
        command = [sys.executable, "-m", "somwatch", "replay", tmp_path / "p101.csv"]
        trusted, untrusted = (
            subprocess.run(
                [*command, "--to", daemon.url],
                env=os.environ | {"SSL_CERT_FILE": str(path)},
                capture_output=True,
                text=True,
            )
            for path in (ca_file, unrelated_ca_file)
        )

    assert trusted.returncode == 0, trusted.stderr
    assert untrusted.returncode == 2
    assert "certificate verify failed" in untrusted.stderr
