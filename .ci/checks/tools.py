"""What the checks share."""

import atexit
import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from threading import Lock

CHECKOUT = Path(__file__).resolve().parents[2]
DEPLOY = CHECKOUT / "deploy"
AS_A_USER = Path(__file__).with_name("as_a_user.py")

until_exit = ExitStack()
atexit.register(until_exit.close)
_one_micromamba = Lock()


class Failure(Exception):
    pass


def require(condition: object, message: str) -> None:
    if not condition:
        raise Failure(message)


def run(*command: object, input: str = "", **options) -> str:
    words = list(map(str, command))
    done = subprocess.run(
        words, input=input, capture_output=True, text=True, timeout=1800, **options
    )
    require(done.returncode == 0, f"{' '.join(words)}\n{done.stdout}{done.stderr}".strip())
    return done.stdout


def succeeds(*command: object) -> bool:
    try:
        run(*command)
    except Failure:
        return False
    return True


def wait_for(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 300
    while not condition():
        require(time.monotonic() < deadline, f"Waited in vain for {what}")
        time.sleep(0.3)


@contextmanager
def serving(command: list, is_up: Callable[[], object], **options) -> Iterator[subprocess.Popen]:
    """A server, from when it is up."""
    words = list(map(str, command))
    with TemporaryFile("w+") as log:
        server = subprocess.Popen(words, stdout=log, stderr=log, **options)
        try:
            wait_for(lambda: server.poll() is not None or is_up(), words[0])
            if server.returncode is not None:
                log.seek(0)
                raise Failure(f"{' '.join(words)} did not come up\n{log.read().strip()}")
            yield server
        finally:
            server.terminate()
            try:
                server.wait(60)
            except subprocess.TimeoutExpired:
                server.kill()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def scratch_folder() -> Path:
    return Path(until_exit.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)))


@cache
def from_conda_forge(*packages: str) -> Path:
    """The prefix in which these are installed."""
    prefix = scratch_folder() / "prefix"
    with _one_micromamba:
        run("micromamba", "create", "--yes", "--prefix", prefix, "-c", "conda-forge", *packages)
    return prefix


def without_the_checkout() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
