"""What a user does with a fresh installation. It is run by that installation's Python.

prepare FOLDER      train, score and report
watch FOLDER URL    send a fault to the daemon that serves FOLDER/models, and see its alarm
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import Request, urlopen

import somwatch
from somwatch.demo.pump import Pump


def command(*words: object) -> str:
    program = Path(sys.executable).with_name("somwatch")
    return subprocess.check_output([program, *map(str, words)], text=True)


def export(path: Path, *parts) -> None:
    lines = [",".join(["time", *parts[0].sensors])]
    for part in parts:
        rows = zip(part.times.tolist(), part.values.tolist(), strict=True)
        lines += [",".join(map(str, [time // 10**6, *row])) for time, row in rows]
    path.write_text("\n".join(lines))


def prepare(folder: Path) -> None:
    pump = Pump(start=1_767_225_600 * 10**6)
    export(folder / "history.csv", pump.run(7200))
    before = pump.run(300)
    pump.start_fault("bearing_wear", ramp=12)
    export(folder / "p101.csv", before, pump.run(300))
    model = folder / "models/p101.somw"
    command("train", folder / "history.csv", "-o", model)
    header, *_, last = command("score", model, folder / "p101.csv").splitlines()
    assert last.split(",")[header.split(",").index("alarm")] == "1", last
    command("report", model, folder / "p101.csv", "-o", folder / "report.html")


def watch(folder: Path, url: str) -> None:
    def get(path: str) -> bytes:
        login = {"Authorization": f"Bearer {os.environ.get('SOMWATCH_TOKEN')}"}
        with urlopen(Request(urljoin(url, path), headers=login), timeout=60) as reply:
            return reply.read()

    assert b'somwatch_alarm{machine="p101"} 0' in get("/metrics")
    command("replay", folder / "p101.csv", "--to", url)
    assert b'somwatch_alarm{machine="p101"} 1' in get("/metrics")
    assert json.loads(get("/api/v1/events"))[0]["machine"] == "p101"
    files = re.findall(r'(?:src|href)="([^"]+\.(?:js|css))"', get("/").decode())
    assert files and all(map(get, files))


if __name__ == "__main__":
    assert Path(somwatch.__file__).is_relative_to(sys.prefix), "This is not the installed copy"
    job, folder, *more = sys.argv[1:]
    {"prepare": prepare, "watch": watch}[job](Path(folder), *more)
