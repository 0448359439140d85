"""The daemon as a process, on a host where things go wrong."""

import os
import random
import re
import resource
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from somwatch.errors import InputError
from somwatch.lifecycle import catalog
from somwatch.modelfile import save_model
from somwatch.service import daemon as daemon_module
from somwatch.service.state.store import Store
from tests.support.daemon import Client, wait_for
from tests.support.faults import faulty
from tests.support.plant import healthy


@contextmanager
def started(folder, limit, value):
    """`somwatch serve` under a limit that it cannot raise."""
    program = (
        f"import resource; resource.setrlimit({limit}, ({value}, {value})); "
        "from somwatch.cli.main import main; main()"
    )
    command = [sys.executable, "-c", program, "serve", "models", "--listen", "127.0.0.1:0"]
    settings = {"cwd": folder, "env": os.environ | {"SOMWATCH_BACKEND": "numpy"}}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **settings) as process:
        try:
            yield process
        finally:
            process.kill()


def test_an_early_reload_and_idle_connections_do_no_harm(folder):
    with started(folder, resource.RLIMIT_NOFILE, 200) as process, ExitStack() as idle:
        status = Path(f"/proc/{process.pid}/status")
        wait_for(lambda: re.search(r"SigBlk:\s+0+1\n", status.read_text()))
        process.send_signal(signal.SIGHUP)
        daemon = Client(re.search(r"at (http\S+)", process.stderr.readline())[1])
        assert any("Reloaded" in line for line in process.stderr)
        for number in range(300):
            idle.enter_context(socket.create_connection(("127.0.0.1", urlsplit(daemon.url).port)))
            if number % 15 == 0:  # a full backlog would only make the kernel wait a second
                daemon.get("/-/healthy")
        assert daemon.send("p1", healthy(1)).status == 200
        assert daemon.metric("somwatch_healthy") == 1
        process.terminate()
        assert process.stderr.read().splitlines()[0].endswith("Stopping")


def test_a_disk_that_takes_nothing_at_start_is_worth_a_restart(folder):
    with started(folder, resource.RLIMIT_FSIZE, 0) as process:
        assert "Check the disk" in process.stderr.read()
        assert process.wait() == 1


def test_nothing_is_acknowledged_while_the_state_folder_is_gone(daemon, folder):
    assert daemon.send("p1", healthy(5)).status == 200
    wait_for(lambda: len(list(folder.glob("state/trusted/*.somw"))) == 2)
    (folder / "state").rename(folder / "elsewhere")
    shutil.copytree(folder / "elsewhere", folder / "state")
    wait_for(lambda: "deleted or replaced" in daemon.get("/-/healthy").text)
    shutil.rmtree(folder / "state")
    assert daemon.send("p1", healthy(9)).status == 503
    (folder / "elsewhere").rename(folder / "state")
    wait_for(lambda: daemon.get("/-/healthy").status == 200)
    assert daemon.send("p1", healthy(9)).json["accepted"] == 4


def test_a_change_that_was_refused_has_not_happened(serve):
    with serve() as daemon:
        daemon.send("p1", faulty(60, (20, 60)))
        [event], connection = daemon.events(), daemon.daemon.engine._store.connection
        for path, body in [
            ("/api/v1/machines/p1/maintenance", {"duration": "1h"}),
            (f"/api/v1/events/{event['id']}/shelve", {"duration": "1h"}),
        ]:
            daemon.call(lambda: connection.execute("PRAGMA query_only = 1"))
            assert [daemon.post(path, body).status for _ in range(2)] == [503, 503]
            assert daemon.machine("p1")["status"] == "scored"
            daemon.call(lambda: connection.execute("PRAGMA query_only = 0"))
            wait_for(lambda: daemon.get("/-/healthy").status == 200)
    with serve() as daemon:
        assert (daemon.machine("p1")["maintenance"], daemon.events()) == ([], [event])


def test_a_problem_that_passes_is_forgotten(serve, folder, other_model, monkeypatch):
    def fail(*_):
        raise OSError("Too many open files")

    monkeypatch.setattr(daemon_module, "WATCH_SECONDS", 0.02)
    with serve() as daemon:
        for module, name in ((daemon_module, "stamp_files"), (catalog, "load_model")):
            with monkeypatch.context() as patch:
                patch.setattr(module, name, fail)
                save_model(other_model, folder / "models/p1.somw")
                wait_for(lambda: daemon.get("/api/v1/status").json["reload_problems"])
            wait_for(lambda: not daemon.get("/api/v1/status").json["reload_problems"])
        assert daemon.machine("p1")["model_id"] == other_model.id


def test_damage_anywhere_in_the_database_gives_a_message(serve, folder, cli):
    with serve() as daemon:
        daemon.send("p1", faulty(60, (20, 60)))
        [event] = daemon.events()
    path, chance, refused = folder / "state/somwatch.db", random.Random(0), 0
    whole = path.read_bytes()
    for at in range(0, len(whole), 2048):
        path.write_bytes(whole[:at] + chance.randbytes(2048) + whole[at + 2048 :])
        for flags in (["--json"], ["--readings", event["id"]]):
            code, _, error = cli("events", "--state-dir", path.parent, *flags)
            assert code == 0 or (code, len(error.splitlines())) == (2, 1)
        try:
            Store(path.parent).close()
        except InputError as error:
            refused += "somwatch.db cannot be used" in str(error)
    assert refused >= 3
