"""node-opcua's server and Eclipse Tahu's edge node, each in a process that takes commands."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent


@contextmanager
def peer(node, script, scratch):
    """Yield a function that runs one of the script's commands to its end."""
    find = [node, "-e", "require.resolve('sparkplug-client')"]
    if subprocess.run(find, cwd=FOLDER, capture_output=True).returncode:
        pytest.skip(f"`npm ci` has not been run in {FOLDER}")

    def command(*words):
        print(json.dumps(words), file=process.stdin, flush=True)
        assert "done\n" in process.stdout, f"{script} has ended"

    own_files = os.environ | {"XDG_CONFIG_HOME": str(scratch)}  # such as a server's certificate
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([node, FOLDER / script], env=own_files, **pipes) as process:
        try:
            yield command
        finally:
            process.kill()
