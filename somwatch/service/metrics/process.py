"""The series about the daemon itself."""

from collections.abc import Iterator, Mapping
from importlib.metadata import version
from typing import Any, get_args

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from somwatch.service.batch import Reason
from somwatch.service.daemon import Daemon
from somwatch.service.live.links import HTTP
from somwatch.times import SECOND

# Each name follows `somwatch_`. Those that end in `_total` are counters, and the rest gauges.
HELP = {
    "build_info": "1, labelled with the version and the address of the live page.",
    "machines": "Machines being watched.",
    "healthy": "1 while readings are being scored and committed.",
    "store_writable": "0 while the state cannot be saved, as when the disk is full.",
    "history_writable": "0 while the history cannot be saved. Scoring goes on.",
    "commits_total": "Transactions committed.",
    "commit_seconds_total": "Time spent writing and committing them.",
    "queued_bytes": "Request bodies being received or waiting for their commit.",
    "requests_refused_total": "Requests that were turned away whole, by HTTP status.",
    "readings_accepted_total": "Readings that reached a detector, by source.",
    "readings_rejected_total": "Readings that were dropped, by source and reason.",
    "values_ignored_total": "Values left out of their readings: unknown_sensor or unreadable.",
    "scoring_errors_total": "Exceptions while scoring. Each costs one machine one block.",
    "source_up": "1 while the source is connected and subscribed.",
    "source_disconnects_total": "Times that the source has lost its connection.",
    "config_last_reload_successful": "0 if the last load met a bad config or model.",
    "config_last_reload_success_timestamp_seconds": "When a load last met neither.",
}

_VERSION = version("somwatch")


class _DaemonCollector(Collector):
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon

    def collect(self) -> Iterator[Metric]:
        daemon = self._daemon
        engine, fleet, links = daemon.engine, daemon.fleet, daemon.feeds.links
        totals = engine.totals
        plain = {
            "machines": len(fleet.machines),
            "healthy": engine.problem is None,
            "store_writable": engine.store_problem is None,
            "history_writable": not engine.history.problem,
            "commits_total": engine.commits,
            "commit_seconds_total": engine.commit_seconds,
            "queued_bytes": daemon.uploads.queued_bytes,
            "scoring_errors_total": fleet.errors,
            "config_last_reload_successful": not daemon.reload_problems,
            "config_last_reload_success_timestamp_seconds": daemon.reloaded_at / SECOND,
        }
        for name, value in plain.items():
            yield _family(name, {(): value})
        yield _family("build_info", {(_VERSION, daemon.page_url): 1}, "version", "page_url")
        refused = {(str(code),): count for code, count in daemon.refused.items()}
        yield _family("requests_refused_total", refused, "code")
        accepted = {(source,): totals.accepted[source] for source in (HTTP, *links)}
        yield _family("readings_accepted_total", accepted, "source")
        # Series that start at 0 let `increase` see the first rejection.
        rejected = {(s, r): totals.rejected[s, r] for s in (HTTP, *links) for r in get_args(Reason)}
        yield _family("readings_rejected_total", rejected, "source", "reason")
        ignored = {(why,): count for why, count in totals.ignored.items()}
        yield _family("values_ignored_total", ignored, "reason")
        up = {(name,): link.up_since is not None for name, link in links.items()}
        yield _family("source_up", up, "source")
        disconnects = {(name,): link.disconnects for name, link in links.items()}
        yield _family("source_disconnects_total", disconnects, "source")


def _family(name: str, samples: Mapping[Any, float], *labels: str) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"somwatch_{name}", HELP[name], labels=labels)
    for values, value in samples.items():
        family.add_metric(values, value)
    return family


def render_process(daemon: Daemon) -> bytes:
    registry = CollectorRegistry()
    registry.register(_DaemonCollector(daemon))
    ProcessCollector(registry=registry)
    return generate_latest(registry)
