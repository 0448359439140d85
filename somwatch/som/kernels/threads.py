"""Plain threads over kernels that release the GIL. Unlike Numba's own pool, they survive a fork."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from numba import config


def share(work: Callable[[slice], None], blocks: list[slice], threads: int | None) -> None:
    """Do every block. By default there is a thread for each core that this process may use."""
    helpers = min(threads or config.NUMBA_NUM_THREADS, len(blocks)) - 1
    waiting = iter(blocks)

    def take_blocks() -> None:
        for block in waiting:
            work(block)

    if helpers < 1:
        take_blocks()
        return
    with ThreadPoolExecutor(helpers) as pool:
        others = [pool.submit(take_blocks) for _ in range(helpers)]
        try:
            take_blocks()
        finally:
            blocks.clear()  # after Ctrl-C, the helpers must not go on
        for other in others:
            other.result()
