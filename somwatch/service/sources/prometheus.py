"""PromQL, asked at every multiple of a period. Asking for a range makes up for missed polls."""

import asyncio
from base64 import b64encode
from collections import defaultdict
from collections.abc import AsyncGenerator
from ssl import SSLContext
from typing import NamedTuple

import aiohttp

from somwatch.promql import (
    DelayProbe,
    Form,
    PartialResponseError,
    QueryExecutionError,
    QueryRejectedError,
    QueryResult,
    ResponseError,
    TimeSeries,
    build_range_form,
    parse_response,
    read_labels,
    split_query,
)
from somwatch.service.batch import Batch
from somwatch.service.decoders.changes import Tag
from somwatch.service.decoders.memo import Memo
from somwatch.service.link import Link
from somwatch.service.sources.supervisor import Source
from somwatch.service.sources.tls import client_context
from somwatch.settings.sources import PrometheusSettings
from somwatch.settings.templates import Template
from somwatch.times import HOUR, MINUTE, SECOND, parse_duration, wall_clock

_MAX_CATCH_UP = 6 * HOUR
_MAX_STEPS = 60
_MAX_POINTS = 500_000
"""In one request, unless a single step has more."""
_MAX_RESPONSE_BYTES = 64 << 20


class _Poll(NamedTuple):
    batch: Batch
    warnings: list[str]
    last_sample_time: int | None
    """None if no query returned a sample."""


class PrometheusSource(Source):
    def __init__(self, settings: PrometheusSettings) -> None:
        self.name = settings.name or settings.url
        self._url = f"{settings.url.rstrip('/')}/api/v1/query_range"
        self._queries = [split_query(query) for query in settings.query]
        self._machine, self._sensor = Template(settings.machine), Template(settings.sensor)
        self._step = parse_duration(settings.every) // 1000 * 1000
        self._settings = settings
        self._credentials()
        self._tags = Memo(self._tag)
        self._next_step: int | None = None
        self._last_sample_time = 0
        self._requery_end = 0
        """The end of the last range that was queried again because it had been empty."""
        self._series_count = _MAX_POINTS
        """From the last poll. The initial value limits a request to one step."""

    async def batches(self, link: Link) -> AsyncGenerator[Batch]:
        step = self._step
        timeout = aiohttp.ClientTimeout(total=30, sock_connect=5)
        headers, tls = self._credentials()
        connector = aiohttp.TCPConnector(ssl=tls)
        async with aiohttp.ClientSession(
            connector=connector, headers=headers, timeout=timeout
        ) as session:
            delay = measured_at = 0
            while True:
                if abs(wall_clock() - measured_at) > MINUTE:
                    delay, measured_at = await self._measure_delay(session), wall_clock()
                newest = (wall_clock() - delay) // step * step
                if self._next_step is None:  # Resume from where the daemon was when it stopped.
                    last = link.last_time()
                    self._next_step = min(last // step * step, newest) + step if last else newest
                    self._last_sample_time = self._next_step - step
                start = max(self._next_step, newest - _MAX_CATCH_UP // step * step)
                if start > newest:
                    await asyncio.sleep(min(start + delay - wall_clock(), step) / SECOND)
                    continue
                step_count = min(_MAX_POINTS // (self._series_count + 1) + 1, _MAX_STEPS)
                end = min(newest, start + (step_count - 1) * step)
                try:
                    poll = await self._poll(session, start, end)
                except QueryExecutionError:  # Retry with a single step.
                    self._series_count = _MAX_POINTS
                    continue
                gap_start = self._last_sample_time + step
                if poll.last_sample_time and start > max(gap_start, self._requery_end):
                    # Remote write delivers its backlog in order, so steps that were empty when
                    # they were queried may have samples now that a later step has.
                    self._next_step, self._requery_end = gap_start, end
                    continue
                link.warn(poll.warnings)
                yield poll.batch
                self._next_step = end + step
                self._last_sample_time = poll.last_sample_time or self._last_sample_time

    async def _measure_delay(self, session: aiohttp.ClientSession) -> int:
        if self._settings.query_delay is not None:
            return parse_duration(self._settings.query_delay)
        probe = DelayProbe(wall_clock())
        results: list[list[TimeSeries]] = []
        for form in probe.forms:
            try:
                results.append((await self._send_query(session, form)).series)
            except QueryRejectedError:
                results.append([])
        return probe.compute_delay(results, self._step, wall_clock())

    def _credentials(self) -> tuple[dict[str, str], SSLContext | bool]:
        settings, headers = self._settings, {}
        if settings.token:
            headers["Authorization"] = f"Bearer {settings.token.reveal_token()}"
        if settings.username:
            login = f"{settings.username}:{settings.password.reveal() if settings.password else ''}"
            headers["Authorization"] = f"Basic {b64encode(login.encode()).decode()}"
        return headers, client_context(settings.tls) if self._url.startswith("https") else True

    async def _poll(self, session: aiohttp.ClientSession, start: int, end: int) -> _Poll:
        """Raise `QueryExecutionError` only if the range has more than one step."""
        batch, warnings, failure_count = Batch(), [], 0
        tagged_series: list[tuple[Tag, TimeSeries]] = []
        last_times: list[int] = []
        for sensor, expression in self._queries:
            # A minute, since scrapes are often further apart than our steps.
            form = build_range_form(expression, start, end, self._step, max(self._step, MINUTE))
            try:
                result = await self._send_query(session, form)
            except QueryRejectedError as error:
                if isinstance(error, QueryExecutionError) and end > start:
                    raise
                warnings.append(f"{expression}: {error}")
                if (failure_count := failure_count + 1) < len(self._queries):
                    continue
                raise ConnectionError(warnings[-1]) from None
            warnings += (f"{expression}: {warning}" for warning in result.warnings)
            if not result.series:
                warnings.append(f"{expression} finds no series.")
            for series in result.series:
                last_times += (round(seconds * 1000) * 1000 for seconds, _ in series.values[-1:])
                try:
                    tagged_series.append((self._tags[sensor, bytes(series.metric)], series))
                except KeyError as error:
                    remedy = "Set `machine`, or write the query as SENSOR=EXPRESSION."
                    problem = f"{expression} gives a series without {error.args[0]}. {remedy}"
                    batch.reject("unmapped", problem, len(series.values))
        self._series_count = len(last_times)
        _add_rows(tagged_series, batch)
        return _Poll(batch, warnings, max(last_times, default=None))

    def _tag(self, series: tuple[str, bytes]) -> Tag:
        sensor, labels = series[0], read_labels(series[1])
        return self._machine.fill(labels), sensor or self._sensor.fill(labels)

    async def _send_query(self, session: aiohttp.ClientSession, form: Form) -> QueryResult:
        """Raise `ConnectionError` if the same request should be repeated later."""
        body = bytearray()
        try:
            post = session.post(self._url, data=form, allow_redirects=False)
            async with post as response:
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > _MAX_RESPONSE_BYTES:
                        raise QueryExecutionError("it gives over 64 MB. Narrow it.")
        except aiohttp.ClientError as error:
            raise ConnectionError(str(error)) from None
        try:
            allow_partial = self._settings.allow_partial_response
            return parse_response(response.status, body, allow_partial=allow_partial)
        except QueryRejectedError:
            raise
        except PartialResponseError as error:
            remedy = "Repair the server's storage, or set `allow_partial_response`."
            raise ConnectionError(f"{self._url}: {error}. {remedy}") from None
        except ResponseError as error:
            raise ConnectionError(f"{self._url} gave status {response.status}: {error}.") from None


def _add_rows(found: list[tuple[Tag, TimeSeries]], batch: Batch) -> None:
    """A sensor may pass from one series to another, but two at once cannot be told apart."""
    rows: defaultdict[tuple[str, float], dict[str, float]] = defaultdict(dict)
    twice = set()
    for (machine, sensor), series in found:
        for seconds, value in series.values:
            row = rows[machine, seconds]
            if sensor in row:
                twice.add((machine, seconds, sensor))
            row[sensor] = float(value)
    for machine, seconds, sensor in twice:
        del rows[machine, seconds][sensor]
        problem = f"Several series give {sensor} of {machine}. Aggregate them in the query."
        batch.reject("unmapped", problem)
    for (machine, seconds), row in sorted(rows.items()):
        if row:
            batch.add(machine, round(seconds * 1000) * 1000, tuple(row), row.values())
