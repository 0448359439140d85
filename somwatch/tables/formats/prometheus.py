"""History from Prometheus, as a long table."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from http.client import HTTPException
from ssl import SSLCertVerificationError
from urllib.error import HTTPError, URLError
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import numpy as np
import polars as pl

from somwatch.errors import InputError, suggest
from somwatch.promql import (
    DelayProbe,
    Form,
    PartialResponseError,
    QueryRejectedError,
    ResponseError,
    TimeSeries,
    build_range_form,
    parse_response,
    read_labels,
    split_query,
)
from somwatch.readings import Floats
from somwatch.settings.data import DataSettings
from somwatch.settings.secret import Secret
from somwatch.tables.formats.frames import table_of
from somwatch.tables.limits import MAX_DOCUMENT_BYTES, MAX_QUERY_POINTS, MAX_QUERY_STEPS
from somwatch.tables.log import ReadLog
from somwatch.tables.table import Table
from somwatch.times import HOUR, SECOND, format_time, parse_duration, parse_time, wall_clock
from somwatch.tls import create_client_context
from somwatch.values.vocabulary import MACHINE, is_called

# Prometheus refuses over 11,000 steps in a query, and by default over 50 million samples.
STEPS_IN_A_PAGE = 10_000
_TIMEOUT_SECONDS = 150
_MILLISECOND = 1000
_MIN_COVERAGE = 0.9
"""A result that spans a smaller fraction of the requested range gets a notice."""

Labels = frozenset[tuple[str, str]]


def open_history(url: str, settings: DataSettings, log: ReadLog) -> Table:
    if "@" in url:
        raise InputError("The URL must hold no login. Use --token-file.")
    # The query string is not sent, and may hold a token that must not reach a message or a model.
    url = re.split("[?#]", url)[0]
    if not settings.query or not settings.start:
        raise InputError(f"{url} is read as Prometheus, which needs --query and a time as --from.")
    server = _Server(url, settings, log)
    found = [piece for query in settings.query for piece in _series_of(query, server, settings)]
    layout = {"time_column": "time", "tag_column": "sensor", "value_column": "value"}
    frame = pl.concat(found, how="diagonal")
    return replace(table_of(url, lambda: iter([frame])), understood=layout)


class _Server:
    def __init__(self, url: str, settings: DataSettings, log: ReadLog) -> None:
        self.url, self.log = url, log
        self.step = parse_duration(settings.query_step) // _MILLISECOND * _MILLISECOND
        start = parse_time(settings.start or "", settings.timezone)
        now = wall_clock()
        self.end = parse_time(settings.until, settings.timezone) if settings.until else now
        is_too_fine = self.step < 10 * _MILLISECOND
        if is_too_fine or not 0 <= self.end - start <= MAX_QUERY_STEPS * self.step:
            raise InputError(
                f"--from must come before --until, by at most {MAX_QUERY_STEPS:,} times "
                "--query-step, which is at least 10ms."
            )
        self.start = -(-start // self.step) * self.step
        self.points = 0
        self.token = Secret(file=settings.token_file).reveal_token() if settings.token_file else ""
        self._tls_context = create_client_context()
        self._allow_partial = settings.allow_partial_response
        if self.end > now - HOUR:
            probe = DelayProbe(now)
            results = [self._send_query(form, is_probe=True) for form in probe.forms]
            self.end = min(self.end, now - probe.compute_delay(results, self.step, now))

    def query(self, expression: str) -> dict[Labels, list[Floats]]:
        """Each series as arrays of (seconds, value), one for each page."""
        found = defaultdict(list)
        for start in range(self.start, self.end + 1, STEPS_IN_A_PAGE * self.step):
            end = min(start + (STEPS_IN_A_PAGE - 1) * self.step, self.end)
            form = build_range_form(expression, start, end, self.step, self._lookback)
            for series in self._send_query(form):
                points = np.array(series.values, float).reshape(-1, 2)
                found[frozenset(read_labels(series.metric).items())].append(points)
                self.points += len(points)
            if self.points > MAX_QUERY_POINTS:
                raise InputError(
                    f"{self.url} gave over {MAX_QUERY_POINTS:,} points, which is the limit. "
                    "Ask for fewer machines at a time, or a longer --query-step."
                )
        self._note_coverage(expression, [page[:, 0] for pages in found.values() for page in pages])
        return found

    def _note_coverage(self, expression: str, page_times: list[Floats]) -> None:
        """A server returns no error for the part of a range that is past its retention."""
        bounds = [round(times[i] * SECOND) for times in page_times if len(times) for i in (0, -1)]
        min_span = _MIN_COVERAGE * (self.end - self.start) - self.step
        if bounds and max(bounds) - min(bounds) < min_span:
            self.log.note(
                f"{self.url} has data for {expression} only from {format_time(min(bounds))} to "
                f"{format_time(max(bounds))}. Check its retention if there should be more."
            )

    @cached_property
    def _lookback(self) -> int:
        """The range that gives each sample to exactly one step.

        A range includes its start in Prometheus 2, and not in Prometheus 3 or VictoriaMetrics.
        """
        past = (wall_clock() - HOUR) // SECOND * SECOND
        form = build_range_form("count_over_time(vector(1)[1s:1s])", past, past, SECOND, SECOND)
        result = self._send_query(form, is_probe=True)
        is_left_open = [value for series in result for _, value in series.values] == ["1"]
        return self.step if is_left_open else self.step - _MILLISECOND

    def _send_query(self, form: Form, *, is_probe: bool = False) -> list[TimeSeries]:
        """With `is_probe`, a query that the server rejects returns no series."""
        try:
            request = Request(f"{self.url.rstrip('/')}/api/v1/query_range?{urlencode(form)}")
            if self.token:  # a redirect may lead to another host, which must not see the token
                request.add_unredirected_header("Authorization", f"Bearer {self.token}")
            try:
                response = urlopen(request, timeout=_TIMEOUT_SECONDS, context=self._tls_context)
            except HTTPError as refusal:
                response = refusal
            with response:
                body = response.read(MAX_DOCUMENT_BYTES)
        except (OSError, HTTPException, ValueError) as error:
            reason = error.reason if isinstance(error, URLError) else error
            is_untrusted = isinstance(reason, SSLCertVerificationError)
            remedy = " Set SSL_CERT_FILE to its authority's certificate." if is_untrusted else ""
            raise InputError(f"{self.url} cannot be reached: {reason}.{remedy}") from None
        try:
            result = parse_response(response.status, body, allow_partial=self._allow_partial)
        except ResponseError as error:
            match error:
                case QueryRejectedError() if is_probe:
                    return []
                case QueryRejectedError():
                    remedy = "Check --query."
                case PartialResponseError():
                    remedy = "Repair the server's storage, or pass --allow-partial-response."
                case _ if len(body) == MAX_DOCUMENT_BYTES:
                    remedy = f"The limit is {MAX_DOCUMENT_BYTES >> 20} MB. Query fewer series."
                case _:
                    remedy = "Check the URL, and --token-file if it asks for a login."
            problem = f"{self.url} answered {response.status} to {form['query']}"
            raise InputError(f"{problem}: {error}. {remedy}") from None
        for warning in result.warnings:
            self.log.note(f"Prometheus warns: {warning}")
        return result.series


def _series_of(query: str, server: _Server, settings: DataSettings) -> Iterator[pl.DataFrame]:
    """A sensor's name is the given one, or the metric's, with any labels that tell series apart."""
    given, expression = split_query(query)
    found = server.query(expression)
    if not found:
        raise InputError(f"{server.url} has no data for {expression} in that range.")
    series = [dict(labels) for labels in found]
    known = sorted({key for labels in series for key in labels} - {"__name__"})
    machine = settings.machine_column
    if machine and machine not in known:
        raise InputError(f'{expression} has no label "{machine}". {suggest(machine, known)}')
    origins = [k for k in known if k in (machine, "instance", "job") or is_called(MACHINE, k)]
    variety = defaultdict(set)
    for labels in series:
        for key in set(known) - set(origins):
            variety[key, labels.get(machine or ""), labels.get("__name__")].add(labels.get(key))
    telling = sorted({key for (key, *_), values in variety.items() if len(values) > 1})
    one_metric = len({labels.get("__name__") for labels in series}) == 1
    for labels, pages in zip(series, found.values(), strict=True):
        stem = given or ("" if telling and one_metric else labels.get("__name__", ""))
        name = ".".join(filter(None, [stem, *(labels.get(key) for key in telling)]))
        points = np.concatenate(pages)
        times = pl.Series(points[:, 0] * 1000).round().cast(pl.Int64).cast(pl.Datetime("ms", "UTC"))
        columns = {"time": times, "sensor": name or expression.strip(), "value": points[:, 1]}
        # With these labels beside them, machines that would be averaged together are noticed.
        yield pl.DataFrame(columns | {key: labels.get(key, "") for key in origins})
