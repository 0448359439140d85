"""Starting and stopping the daemon."""

import asyncio
import gc
import logging
import os
import signal
import socket
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from aiohttp import web

from somwatch.detect import load_all_kernels
from somwatch.errors import counted, listed
from somwatch.service.connections import listen
from somwatch.service.daemon import Daemon
from somwatch.service.live.engine import Clock
from somwatch.service.logs import configure_logging
from somwatch.service.plan import build_plan
from somwatch.service.state.store import Store
from somwatch.service.web.server import build_application
from somwatch.settings.config import Config
from somwatch.settings.service import split_address
from somwatch.times import wall_clock

log = logging.getLogger(__name__)

_SHUTDOWN_SECONDS = 10
_WARM_UP_SECONDS = 3
_WARMING = "warming up"


def run(load: Callable[[], Config]) -> None:
    """Serve until SIGTERM or SIGINT. SIGHUP reloads, by calling `load` again."""
    config = load()
    configure_logging(config.serve)
    try:
        asyncio.run(_serve(config, load))
    except asyncio.CancelledError:  # by `_start_vital`, which has logged why
        raise SystemExit(1) from None
    if any(thread.name == _WARMING for thread in threading.enumerate()):
        os._exit(0)  # all is saved, and an orderly exit would pull LLVM from under the compiler


async def _serve(config: Config, load: Callable[[], Config]) -> None:
    signals: asyncio.Queue[signal.Signals] = asyncio.Queue()
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])
    async with running(config, load=load) as daemon:
        gc.freeze()  # or every full collection walks all of Numba, and stalls requests meanwhile
        gc.set_threshold(10_000)
        while await signals.get() == signal.SIGHUP:
            await daemon.reload()
        log.info("Stopping")


@asynccontextmanager
async def running(
    config: Config, *, load: Callable[[], Config] | None = None, clock: Clock = wall_clock
) -> AsyncIterator[Daemon]:
    """A daemon that listens. On the way out it finishes the requests that it has begun."""
    plan = await asyncio.to_thread(build_plan, config)
    catalog = plan.catalog
    catalog.require_a_model()
    async with AsyncExitStack() as stack:
        store = Store(config.serve.state_folder)
        stack.callback(store.close)
        # A first compile is not waited for: the detectors run uncompiled until it is done.
        warming = threading.Thread(target=load_all_kernels, name=_WARMING, daemon=True)
        warming.start()
        await asyncio.to_thread(warming.join, _WARM_UP_SECONDS)
        daemon = Daemon(plan, load or (lambda: config), store, clock)

        engine = _start_vital(daemon.engine.run())
        stack.push_async_callback(asyncio.wait, [engine])
        stack.callback(daemon.engine.stop)

        runner = web.AppRunner(
            build_application(daemon), access_log=None, shutdown_timeout=_SHUTDOWN_SECONDS
        )
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        stack.callback((await _listen(runner, daemon)).close)

        stack.push_async_callback(_stop_sources, daemon)
        await daemon.feeds.switch_to(plan.feeds)
        stack.callback(_start_vital(daemon.watch_models()).cancel)
        stack.callback(_start_vital(daemon.vet_models()).cancel)
        log.info("Watching %s at %s", counted(len(daemon.fleet.machines), "machine"), daemon.url)
        _tell_of_fitness(daemon)
        yield daemon


def _tell_of_fitness(daemon: Daemon) -> None:
    for fitness in ("reject", "review"):
        machines = daemon.fleet.machines.values()
        if names := [each.name for each in machines if each.model.summary.fitness == fitness]:
            log.warning("Fitness %s: %s. `somwatch inspect MODEL` says why", fitness, listed(names))


async def _listen(runner: web.AppRunner, daemon: Daemon) -> asyncio.Server:
    address = daemon.settings.listen
    host, port = split_address(address)
    assert runner.server
    try:
        server = await listen(runner.server, host, port, daemon.tls)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        # Not an InputError: the port may be free, or the network up, at the next try.
        raise OSError(f"Cannot listen on {address}: {cause}. Pass another --listen.") from None
    if host in ("", "0.0.0.0", "::"):
        host = socket.gethostname()
    name = f"[{host}]" if ":" in host else host
    daemon.url = (
        f"{'https' if daemon.tls else 'http'}://{name}:{server.sockets[0].getsockname()[1]}"
    )
    return server


async def _stop_sources(daemon: Daemon) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(daemon.feeds.switch_to({}), _SHUTDOWN_SECONDS)


def _start_vital(work: Coroutine[None, None, None]) -> asyncio.Task[None]:
    """If this fails, so does its starter: a daemon that has exited gets restarted."""
    starter, task = asyncio.current_task(), asyncio.create_task(work)

    def check(_: object) -> None:
        if starter and not task.cancelled() and (error := task.exception()):
            log.critical("The daemon has failed", exc_info=error)
            starter.cancel()

    task.add_done_callback(check)
    return task
