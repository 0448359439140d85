"""Each program runs in a process of its own, since Numba reads its cache once."""

import os
import subprocess
import sys

PROGRAM = """
import sys
from somwatch.backend import Kernel

def is_compiled(value):
    return value * 4 != 2**64.0  # a machine integer overflows, and Python's does not

kernel = Kernel(is_compiled, is_compiled)
if "load" in sys.argv:
    kernel.load(1)
print(kernel(2**62))
"""


def test_kernel_runs_compiled_once_loaded_and_recovers_from_truncated_cache(tmp_path):
    def is_run_compiled(*arguments, backend=""):
        command = [sys.executable, tmp_path / "program.py", *arguments]
        overrides = {"SOMWATCH_BACKEND": backend, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output(command, env=os.environ | overrides, text=True) == "True\n"

    (tmp_path / "program.py").write_text(PROGRAM)
    assert not is_run_compiled()
    assert not is_run_compiled("load", backend="numpy")
    assert is_run_compiled("load")
    for pattern in ("*.nbc", "*.nbi"):
        [file] = tmp_path.rglob(pattern)
        file.write_bytes(file.read_bytes()[:100])
        assert is_run_compiled("load")
