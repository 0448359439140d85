"""Sending the plant's readings to a daemon in this process, or to an MQTT broker."""

import asyncio
import os
import signal
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import msgspec

from somwatch.demo.plant import Plant
from somwatch.errors import InputError, import_extra
from somwatch.readings import Readings
from somwatch.service.app import running
from somwatch.service.batch import Batch
from somwatch.service.daemon import Daemon
from somwatch.service.live.links import HTTP
from somwatch.service.logs import configure_logging
from somwatch.settings.config import Config
from somwatch.settings.sources import BrokerSettings
from somwatch.times import SECOND, format_time, wall_clock

Tell = Callable[[str], None]

# So that the page opens on a chart.
_STEPS_BEFORE_THE_SHOW = 240


@contextmanager
def without_compiling() -> Iterator[None]:
    """Four pumps need no Numba, and a first compile would take longer than the first fault."""
    if os.environ.get("SOMWATCH_BACKEND"):
        yield
        return
    os.environ["SOMWATCH_BACKEND"] = "numpy"
    try:
        yield
    finally:
        del os.environ["SOMWATCH_BACKEND"]


def perform(show: Coroutine[Any, Any, None], seconds: float | None) -> None:
    """Run a show until the time is up, or until SIGINT or SIGTERM."""

    async def until_stopped() -> None:
        loop, task = asyncio.get_running_loop(), asyncio.create_task(show)
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, task.cancel)
        if seconds is not None:
            loop.call_later(seconds, task.cancel)
        with suppress(asyncio.CancelledError):
            await task

    asyncio.run(until_stopped())


async def serve(config: Config, tell: Tell) -> None:
    configure_logging(config.serve)  # the daemon announces its alarms
    async with running(config) as daemon:
        plant = Plant(_this_second() - _STEPS_BEFORE_THE_SHOW * SECOND, tell)
        await _submit(daemon, plant.run_healthy(_STEPS_BEFORE_THE_SHOW))
        tell(f"Open {daemon.page_url} to watch. Metrics are at {daemon.page_url}metrics")
        async for step in plant.live():
            await _submit(daemon, step)


async def _submit(daemon: Daemon, blocks: dict[str, Readings]) -> None:
    batch = Batch()
    for machine, readings in blocks.items():
        batch.add_block(machine, readings.sensors, readings.times, readings.values)
    await daemon.engine.submit(batch, HTTP)


async def publish(url: str, tell: Tell) -> None:
    """Publish JSON rows to plant/MACHINE. A broker that is away is waited for."""
    broker = urlsplit(url)
    if broker.scheme != "mqtt":
        raise InputError("Write --publish as mqtt://HOST:PORT.")
    BrokerSettings(url=url)
    mqtt = import_extra("paho.mqtt.client", "mqtt")
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    client.on_connect = lambda *answer: tell(f"Connecting to {url}: {answer[3]}")
    client.on_connect_fail = lambda *_: tell(f"{url} cannot be reached. Trying again.")
    client.reconnect_delay_set(max_delay=10)
    client.connect_async(broker.hostname, broker.port or 1883)
    client.loop_start()
    try:
        async for step in Plant(_this_second() + SECOND, tell).live():
            for machine, readings in step.items():
                row = dict(zip(readings.sensors, readings.values[0].tolist(), strict=True))
                payload = msgspec.json.encode({"time": format_time(readings.times[0]), **row})
                client.publish(f"plant/{machine}", payload)
    finally:
        client.disconnect()
        client.loop_stop()


def _this_second() -> int:
    return wall_clock() // SECOND * SECOND
