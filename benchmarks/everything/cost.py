"""What a job costs the process that does it, as Linux counts."""

import re
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

# From a small process, since a child's peak memory starts from its parent's.
_LAUNCH = """
import resource, sys
from benchmarks.files import run
seconds, megabytes = run(*sys.argv[1:])
print(seconds, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), megabytes)
"""


class Cost(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float

    def text(self, clock, scale=1):
        rounded = float(f"{scale * getattr(self, clock):.3g}")
        return f"{rounded:,g} ({self.megabytes:,.0f})"


def best(costs):
    """The least of each time, and the most memory."""
    seconds, cpu, megabytes = zip(*costs, strict=True)
    return Cost(min(seconds), min(cpu), max(megabytes))


def of_python(*arguments):
    command = [sys.executable, "-c", _LAUNCH, *map(str, arguments)]
    return Cost(*map(float, subprocess.check_output(command).split()))


def of_command(*arguments):
    return of_python("-m", "somwatch", *arguments)


def so_far(pid):
    """A running process's CPU seconds and peak megabytes."""
    clock = ~pid << 3 | 2  # what clock_getcpuclockid(3) gives; /proc counts only hundredths
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return time.clock_gettime(clock), int(peak[1]) / 1e3


def of_job(job, pid):
    """Call `job`, which makes the process `pid` work."""
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # starts the peak again
    cpu, start = so_far(pid)[0], time.perf_counter()
    job()
    seconds, (cpu_after, megabytes) = time.perf_counter() - start, so_far(pid)
    return Cost(seconds, cpu_after - cpu, megabytes)
