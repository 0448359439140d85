"""Pays for imports and Numba once, then forks a daemon for each line on its standard input."""

import asyncio
import os
import sys
from pathlib import Path

from somwatch.detect import load_all_kernels
from somwatch.service.app import running
from somwatch.settings.loader import load_config


async def serve(config):
    async with running(config) as daemon:
        print(os.getpid(), daemon.url, flush=True)
        await asyncio.sleep(120)


if __name__ == "__main__":
    config = load_config(Path(sys.argv[1]))
    load_all_kernels()
    for _ in sys.stdin:
        if child := os.fork():
            os.waitpid(child, 0)
        else:
            asyncio.run(serve(config))
            os._exit(0)
