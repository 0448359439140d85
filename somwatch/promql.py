"""The Prometheus query protocol without I/O, shared by the history reader and the live source."""

import re
from typing import NamedTuple

import msgspec

from somwatch.times import MINUTE, SECOND

_NAMED = re.compile(r"\s*([^={}()\[\]!<>\"']+?)\s*=(?![=~])(.*)", re.DOTALL)
_SELECTOR = re.compile(r'\s*([a-zA-Z_:][\w:]*)?\s*(\{([^"{}]|"(\\.|[^"\\])*")*\})?\s*')
# Annotations describe the expression. Every other warning reports a failed storage backend.
_ANNOTATION = re.compile(r"PromQL (info|warning):|\d+ more (\w+ )?annotations omitted")
_PROBE_RANGE = 10 * MINUTE
_DEFAULT_SCRAPE_TIMEOUT = 10 * SECOND
_COMMIT_MARGIN = 2 * SECOND

type Form = dict[str, str]
"""The parameters of `/api/v1/query_range`."""


class ResponseError(Exception):
    """The response does not contain a complete result."""


class QueryRejectedError(ResponseError):
    """The server is available, but repeating the same request would fail again."""


class QueryExecutionError(QueryRejectedError):
    """The expression is valid, and may succeed over a shorter range."""


class PartialResponseError(ResponseError):
    """The server marked the result as incomplete."""


class Query(NamedTuple):
    sensor: str
    """Empty unless it was written as `SENSOR=EXPRESSION`."""
    expression: str


class TimeSeries(msgspec.Struct, gc=False):
    metric: msgspec.Raw
    """Its labels, for `read_labels`. They are most of an answer, and the same at every poll."""
    values: list[tuple[float, str]] = []


class QueryResult(NamedTuple):
    series: list[TimeSeries]
    warnings: list[str]


class _Matrix(msgspec.Struct):
    result: list[TimeSeries]


class _Response(msgspec.Struct, rename="camel"):
    status: str
    data: _Matrix | None = None
    error: str = ""
    warnings: list[str] | None = None
    is_partial: bool = False


read_labels = msgspec.json.Decoder(dict[str, str]).decode


def split_query(text: str) -> Query:
    return Query(*named.groups()) if (named := _NAMED.fullmatch(text)) else Query("", text)


def build_range_form(expression: str, start: int, end: int, step: int, max_age: int) -> Form:
    if _SELECTOR.fullmatch(expression):
        # A bare selector repeats a sample for five minutes, which would hide an outage.
        expression = f"last_over_time({expression}[{max_age // 1000}ms])"
    times = {"start": start, "end": end, "step": step}
    return {"query": expression} | {key: f"{time / SECOND:.3f}" for key, time in times.items()}


def parse_response(status: int, body: bytes | bytearray, *, allow_partial: bool) -> QueryResult:
    """Raise a `ResponseError` unless `body` is a complete result, which may have no series."""
    try:
        response = msgspec.json.decode(body, type=_Response)
    except msgspec.DecodeError, UnicodeError:
        raise ResponseError("the body is truncated, or is not a Prometheus response") from None
    if response.error and status in (400, 422):
        raise (QueryRejectedError if status == 400 else QueryExecutionError)(response.error)
    if status not in (200, 206) or response.status != "success" or response.data is None:
        raise ResponseError(response.error or "the body has no result")
    warnings = response.warnings or []
    failures = [warning for warning in warnings if not _ANNOTATION.match(warning)]
    if failures or response.is_partial or status == 206:
        problem = "the result is partial" + (f" ({'; '.join(failures)})" if failures else "")
        if not allow_partial:
            raise PartialResponseError(problem)
        warnings = [problem, *filter(_ANNOTATION.match, warnings)]
    return QueryResult(response.data.result, warnings)


class DelayProbe:
    """Measures how old a step must be before the server has all of its samples.

    Send `forms`, and pass the series of each, or `[]` if it was rejected, to `compute_delay`.
    """

    def __init__(self, now: int) -> None:
        self._end = end = now // SECOND * SECOND
        start, window = end - _PROBE_RANGE, _PROBE_RANGE // 2
        scrapes = f"max(max_over_time(scrape_duration_seconds[{window // SECOND}s]))"
        self.forms = [
            build_range_form(scrapes, start, end, window, window),
            build_range_form("vector(time())", start, end, SECOND, SECOND),
        ]

    def compute_delay(self, results: list[list[TimeSeries]], step: int, now: int) -> int:
        """`now` is the time at which the last result arrived."""
        scrapes, clock = ([point for s in series for point in s.values] for series in results)
        # A sample has the timestamp of its scrape's start, and is visible from the scrape's end.
        # A scrape takes at most its interval, so one longer than `step` belongs to another job.
        durations = [float(value) * SECOND for _, value in scrapes]
        delay = round(min(max([_DEFAULT_SCRAPE_TIMEOUT, *durations]), step))
        # VictoriaMetrics omits its last 30 s by default, or fills them with an older value.
        correct_times = [int(time) * SECOND for time, value in clock if time == float(value)]
        if (last_correct_time := max(correct_times, default=self._end)) < self._end:
            delay = max(delay, now - last_correct_time)
        return delay + min(_COMMIT_MARGIN, step)
