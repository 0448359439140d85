"""A real Prometheus and Alertmanager on loopback, with the shipped config and rules."""

import json
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlencode

import yaml

from tests.support.daemon import Client, wait_for

SHIPPED = Path(__file__).parents[2] / "deploy" / "prometheus"


class Prometheus(Client):
    def query(self, expression):
        reply = self.get(f"/api/v1/query?{urlencode({'query': expression})}")
        assert reply.status == 200, reply.text
        return reply.json["data"]["result"]


@contextmanager
def prometheus(executable, folder, *daemon_urls, alertmanager_url=None):
    """Scrape the daemons and run the rules twice a second. The first scrape takes about 5 s."""
    config = yaml.safe_load((SHIPPED / "prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
    config["rule_files"] = [str(SHIPPED / name) for name in config["rule_files"]]
    config["scrape_configs"][0]["static_configs"] = _targets(daemon_urls)
    managers = [{"static_configs": _targets([alertmanager_url])}] if alertmanager_url else []
    config["alerting"] = {"alertmanagers": managers}
    with _server(executable, folder / "prometheus", config, "--storage.tsdb.path=data") as url:
        yield Prometheus(url)


@contextmanager
def run_alertmanager(executable, directory, config, *extra_flags):
    """Yield its URL, and the list to which its first receiver's notifications are appended."""
    notifications = []

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self):
            notifications.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    flags = "--storage.path=data", "--cluster.listen-address=", *extra_flags
    with HTTPServer(("127.0.0.1", 0), Webhook) as webhook:
        address = f"http://127.0.0.1:{webhook.server_port}"
        config["receivers"][0]["webhook_configs"] = [{"url": address}]
        threading.Thread(target=webhook.serve_forever, args=(0.02,)).start()
        try:
            with _server(executable, directory / "alertmanager", config, *flags) as url:
                yield url, notifications
        finally:
            webhook.shutdown()


def alertmanager(executable, directory, repeat="12h", wait="0s"):
    """`run_alertmanager` with the shipped config and shorter group intervals."""
    config = yaml.safe_load((SHIPPED / "alertmanager.yml").read_text())
    config["route"] |= {"group_wait": wait, "group_interval": "1s", "repeat_interval": repeat}
    return run_alertmanager(executable, directory, config)


def _targets(urls):
    return [{"targets": [url.removeprefix("http://") for url in urls]}]


@contextmanager
def _server(executable, folder, config, *flags):
    folder.mkdir()
    (folder / "config.yml").write_text(yaml.safe_dump(config))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [executable, "--config.file=config.yml", f"--web.listen-address={address}", *flags]
    log = folder / "log"
    with log.open("w") as stream, subprocess.Popen(command, cwd=folder, stderr=stream) as process:

        def is_ready():
            assert process.poll() is None, log.read_text()
            with suppress(OSError):
                return Client(f"http://{address}").get("/-/ready").status == 200

        try:
            wait_for(is_ready)
            yield f"http://{address}"
        finally:
            process.kill()
