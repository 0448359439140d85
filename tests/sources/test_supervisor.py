import asyncio

import pytest

from somwatch.service.batch import Batch
from somwatch.service.sources import Source, supervise
from tests.support.sources import NotingLink


class Scripted(Source):
    name = "scripted"

    def __init__(self, batches):
        self.batches = batches

    def batches(self, link): ...


def delays_of(batches, link, attempts):
    delays = []

    async def sleep(seconds):
        delays.append(seconds)
        if len(delays) == attempts:
            raise asyncio.CancelledError

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(supervise(Scripted(batches), link, sleep))
    return delays


async def flapping(link):
    yield Batch()
    raise ConnectionError("gone")


def test_back_off_doubles_to_a_limit_even_if_each_attempt_connects(caplog):
    link = NotingLink()
    delays = delays_of(flapping, link, 9)
    for delay, limit in zip(delays, [0.25, 0.5, 1, 2, 4, 8, 15, 15, 15], strict=True):
        assert 0.75 * limit <= delay <= limit
    assert link.problems == ["gone"] * 9
    assert not caplog.records


def test_back_off_starts_afresh_after_a_steady_connection(monkeypatch):
    monkeypatch.setattr("somwatch.service.sources.supervisor.STEADY_AFTER", -1)
    assert max(delays_of(flapping, NotingLink(), 5)) <= 0.25


def test_a_fault_of_ours_is_logged_and_survived(caplog):
    async def faulty(link):
        yield 1 / 0

    link = NotingLink()
    delays_of(faulty, link, 2)
    assert link.problems == ["division by zero"] * 2
    assert "ZeroDivisionError" in caplog.text


def test_rejections_alone_are_submitted_before_the_source_resumes():
    counted = []

    async def rejecting(link):
        batch = Batch()
        batch.reject("malformed", "no")
        yield batch
        counted.append(dict(link.rejected))

    delays_of(rejecting, NotingLink(), 1)
    assert counted == [{"malformed": 1}]


def test_cancelling_ends_it_even_if_the_clean_up_fails():
    async def clumsy(link):
        try:
            yield Batch()
            asyncio.current_task().cancel()
            await asyncio.sleep(60)
        finally:
            raise ConnectionError("while closing")

    assert delays_of(clumsy, NotingLink(), 1) == []
