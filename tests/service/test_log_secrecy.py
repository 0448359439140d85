"""No credential reaches the log, whatever the form of the request that carries it."""

import socket
from base64 import b64encode
from urllib.parse import urlsplit

import pytest

from somwatch.service import logs
from somwatch.settings.service import ServeSettings

TOKEN = "s3cret-9f27c1d04b"
BASIC_LOGIN = b64encode(f"telegraf:{TOKEN}".encode()).decode()
HEAD = "POST /api/v1/readings HTTP/1.1\r\nHost: localhost\r\n"
AUTHORIZED_HEAD = f"{HEAD}Authorization: Bearer {TOKEN}\r\n"

MALFORMED_REQUESTS = {
    "header ends in CR": f"{HEAD}Authorization: Bearer {TOKEN}\r\r\n\r\n",
    "header ends in LF": f"{HEAD}Authorization: Bearer {TOKEN}\n\r\n\r\n",
    "Basic login ends in CR": f"{HEAD}Authorization: Basic {BASIC_LOGIN}\r\r\n\r\n",
    "header without colon": f"{HEAD}Authorization Bearer {TOKEN}\r\n\r\n",
    "header too long": f"{HEAD}Authorization: Bearer {TOKEN * 600}\r\n\r\n",
    "space in URL": f"POST /write?db=my plant&p={TOKEN} HTTP/1.1\r\nHost: localhost\r\n\r\n",
    "URL too long": f"POST /write?p={TOKEN}&db={'x' * 9000} HTTP/1.1\r\nHost: localhost\r\n\r\n",
    "URL without slash": f"POST write?p={TOKEN} HTTP/1.1\r\nHost: localhost\r\n\r\n",
    "bad absolute URL": f"POST http://me:{TOKEN}@\u2100/write HTTP/1.1\r\nHost: localhost\r\n\r\n",
    "bad chunk size": f"{AUTHORIZED_HEAD}Transfer-Encoding: chunked\r\n\r\np={TOKEN}\r\n\r\n",
}


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_malformed_request_is_logged_without_its_content(serve, log_format, monkeypatch, capsys):
    monkeypatch.setenv("INGEST_TOKEN", TOKEN)
    with serve("tokens: {ingest: {env: INGEST_TOKEN}}") as daemon:
        for name, request in MALFORMED_REQUESTS.items():
            # A new handler for each request, because a repeated message is rate-limited.
            logs.configure_logging(ServeSettings(log_format=log_format, log_level="debug"))
            with socket.create_connection(("127.0.0.1", urlsplit(daemon.url).port), 10) as client:
                client.sendall(request.encode())
                client.recv(1)
            assert daemon.get("/-/healthy").status == 200
            log = capsys.readouterr().err
            assert TOKEN[:10] not in log and BASIC_LOGIN[-12:] not in log, name
            assert "127.0.0.1" in log and "malformed" in log, name
