"""Work on other cores: a job for each machine, and loading compiled code beside the reader."""

import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

lazy from joblib import Parallel, delayed, parallel_config

from somwatch.errors import InputError, import_extra
from somwatch.tables import paths_of

_CONNECT_SECONDS = 10
_BYTES_THAT_REPAY_NUMBA = 20 << 20


def parallel_map[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    jobs: int | None = None,
    cluster: str | None = None,
) -> Iterator[Result]:
    """Results in the order of the items, which are drawn only a little ahead of the workers.

    `cluster` is the address of a Dask scheduler. Its workers need somwatch but none of our files.
    """
    with ExitStack() as stack:
        if cluster:
            distributed = import_extra("distributed", "cluster")
            try:
                stack.enter_context(distributed.Client(cluster, timeout=_CONNECT_SECONDS))
            except (OSError, ValueError) as error:
                raise InputError(
                    f"No Dask scheduler answers at {cluster}: {error}. "
                    "Give its address, such as tcp://127.0.0.1:8786."
                ) from None
            stack.enter_context(parallel_config("dask"))
        run = Parallel(jobs or -1, return_as="generator", batch_size=1, max_nbytes=None)
        yield from run(map(delayed(function), items))


@contextmanager
def meanwhile(load: Callable[[], None], data: object) -> Iterator[None]:
    """Run `load` beside the block, if the data is large enough to need compiled code.

    Loading that takes about as long as reading such a file.
    """
    size = sum(path.stat().st_size for path in paths_of(data) or () if path.is_file())
    if size < _BYTES_THAT_REPAY_NUMBA:
        yield
        return
    # The reader gives up the GIL thousands of times, and would wait a whole turn for it each time.
    turn = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(1) as helper:
            helper.submit(load)
            yield
    finally:
        sys.setswitchinterval(turn)
