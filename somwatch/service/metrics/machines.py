"""The series of each machine.

They are written as text directly, since prometheus_client takes several times as long, and in one
turn of the event loop, since each further turn would wait for a busy engine.
"""

from collections import defaultdict
from functools import lru_cache
from itertools import starmap
from math import isfinite

from somwatch.detect import Status
from somwatch.service.live.alarms import RECENT, is_alerting
from somwatch.service.live.fleet import Fleet
from somwatch.service.live.freshness import sensor_faults, status_of, why_not_scored
from somwatch.service.live.links import Feeds
from somwatch.service.live.machine import Machine
from somwatch.service.state.saved import Followed, Saved
from somwatch.times import SECOND

# Each name follows `somwatch_`. Those that end in `_total` are counters, and the rest gauges.
HELP = {
    "novelty_score": "The latest score, 1 at the threshold. Absent unless the status is scored.",
    "quantization_error": "The latest step's distance to its winning unit, in the model's metric.",
    "quantization_error_threshold": "The quantization error at which one step alone scores 1.",
    "unfamiliar": "1 while it runs under conditions that its history lacks; else absent.",
    "sensor_unfamiliar": "1 for a sensor that makes the conditions unfamiliar; else absent.",
    "alarm": "1 while an alarm is open. It stays through stops and outages.",
    "alarms_total": "Alarms that have started.",
    "machine_status": "1 for the machine's present status, and 0 for the others.",
    "samples_scored_total": "Steps that were scored.",
    "last_sample_timestamp_seconds": "The latest reading's own time, or 0 before the first.",
    "sensor_contribution_ratio": "Each sensor's share of the latest score.",
    "sensor_value": "Each sensor's value in the latest scored step, in its own units.",
    "sensor_expected_value": "What the model expected of it.",
    "model_info": "1, labelled with the id and the fitness of the model in use.",
    "model_load_failed": "1 while the machine's model file cannot be loaded. Otherwise absent.",
    "machine_unassigned": "Under Kafka, 1 for a machine with a model that this replica lacks.",
    "model_suspect": "1 while a replaced model file notices less than the one before. Else absent.",
    "sensor_fault": "1 for a sensor with a fault, such as dead or intermittent; else absent.",
    "sensor_muted": "1 for a sensor that is muted, and so not scored; else absent.",
    "not_scored": "1 while it is silent, rejected, stale or has too_few_sensors; else absent.",
    "clock_offset_seconds": "How far some sensors are dated behind the others. Absent if in step.",
    "machine_readings_total": "By outcome: accepted, or why not. Absent until one is rejected.",
    "no_data_excused": "1 while no_data has a reason: source_down, or waiting for a first report.",
    "alarm_severity": "That of the worst open alarm: 0 for none, 1 for warning, 2 for critical.",
    "alarm_notice": "1 while an event's call for attention stands, and 0 for a while afterwards.",
    "alarm_acknowledged": "1 for a notice that is acknowledged, shelved or superseded.",
    "last_alarm_timestamp_seconds": "When, by the daemon's clock, a recent alarm was last open.",
    "alarm_duration_seconds": "The time in alarm of an open or recent event, without stops.",
    "alarm_cause_actual": "An event's top sensor now, or at its peak once the event has ended.",
    "alarm_cause_expected": "What the model expects of that sensor, in the same units.",
    "alarm_cause_first": "What it read when the alarm began.",
    "alarm_cause_peak": "What it read at the alarm's highest score.",
    "alarm_resembles": "1, labelled with the known fault that the alarm resembles, or new.",
}

_SERIES_A_SENSOR = 3
_TOP_SENSORS = 3
_MOST_NOTICES = 5
_MOST_FAULTS = 10
_MAX_UNFAMILIAR_SENSORS = 10
_SEVERITIES = {"warning": 1, "critical": 2}
_STATUS_ENDINGS = {
    status: [f',status="{each.label}"}} {int(each is status)}' for each in Status]
    for status in Status
}


class _Exposition:
    def __init__(self) -> None:
        self._samples: defaultdict[str, list[str]] = defaultdict(list)
        """By name, each line from its first label on."""
        self._machine = ""

    def begin(self, machine: str, labels: dict[str, str]) -> None:
        """The series that follow are this machine's."""
        self._machine = _label("machine", machine)[1:] + "".join(starmap(_label, labels.items()))

    def add(self, name: str, value: float, labels: str = "") -> None:
        if isfinite(value):
            self._samples[name].append(f"{self._machine}{labels}}} {value}")

    def add_status(self, status: Status) -> None:
        self._samples["machine_status"] += map(self._machine.__add__, _STATUS_ENDINGS[status])

    def text(self) -> str:
        families = []
        for name in filter(self._samples.__contains__, HELP):
            kind = "counter" if name.endswith("_total") else "gauge"
            head = f"# HELP somwatch_{name} {HELP[name]}\n# TYPE somwatch_{name} {kind}"
            families.append(f"\nsomwatch_{name}{{".join([head, *self._samples[name]]))
        return "\n".join([*families, ""])


def render_machines(fleet: Fleet, feeds: Feeds, now: int) -> bytes:
    series = _Exposition()
    for name in fleet.without_model:
        series.begin(name, fleet.catalog.labels(name))
        _add_state(series, fleet.saved(name), Status.NO_DATA, now)
        series.add("model_load_failed", 1)
    for name in fleet.unassigned():
        series.begin(name, fleet.catalog.labels(name))
        series.add("machine_unassigned", 1)
    machines = fleet.machines.values()
    sensors = sum(len(machine.model.sensors) for machine in machines)
    every_sensor = _SERIES_A_SENSOR * sensors <= fleet.catalog.config.serve.sensor_series_budget
    for machine in machines:
        status = status_of(machine, now)
        series.begin(machine.name, fleet.catalog.labels(machine.name))
        _add_state(series, machine.saved, status, now)
        _add_scores(series, machine, status, every_sensor)
        if machine.name in fleet.objections:
            series.add("model_suspect", 1)
        _add_freshness(series, machine, status, now)
        if fleet.model_problem(machine.name):
            series.add("model_load_failed", 1)
        if status is Status.NO_DATA and (reason := feeds.reason_for_silence(machine, now)):
            series.add("no_data_excused", 1, f',reason="{reason}"')
    return series.text().encode()


def _add_state(series: _Exposition, saved: Saved, status: Status, now: int) -> None:
    recent = [f for f in saved.followed if f.event.end is None or now - f.seen_at < RECENT]
    worst = max([0, *(_SEVERITIES[event.severity] for event in saved.open_events)]) if recent else 0
    series.add("alarm", int(worst > 0))
    series.add("alarm_severity", worst)
    series.add("alarms_total", saved.alarms)
    series.add("samples_scored_total", saved.scored)
    series.add("last_sample_timestamp_seconds", saved.last_time / SECOND)
    series.add_status(status)
    if recent:
        series.add("last_alarm_timestamp_seconds", max(f.seen_at for f in recent) / SECOND)
        for followed in recent:
            _add_event(series, followed, is_alerting(followed, saved, now))


def _add_freshness(series: _Exposition, machine: Machine, status: Status, now: int) -> None:
    if not_scored := why_not_scored(machine, status, now):
        series.add("not_scored", 1, _label("reason", not_scored.reason))
    if clocks := machine.intake.clocks_differ(now):
        series.add("clock_offset_seconds", clocks.behind / SECOND)
    if rejected := machine.intake.rejected:
        for outcome, count in (("accepted", machine.intake.accepted), *rejected.items()):
            series.add("machine_readings_total", count, _label("outcome", outcome))


def _add_scores(series: _Exposition, machine: Machine, status: Status, every_sensor: bool) -> None:
    detector, muted = machine.detector, machine.saved.muted
    for sensor in muted:
        series.add("sensor_muted", 1, _label("sensor", sensor))
    model = machine.model
    series.add(
        "model_info", 1, _label("model_id", model.id) + _label("fitness", model.summary.fitness)
    )
    series.add("quantization_error_threshold", model.threshold)
    if status is Status.SCORED and (latest := detector.latest):
        series.add("novelty_score", latest.score)
        if latest.unfamiliar:
            series.add("unfamiliar", 1)
            unmuted_sensors = [name for name in detector.unfamiliar() if name not in muted]
            for sensor in unmuted_sensors[:_MAX_UNFAMILIAR_SENSORS]:
                series.add("sensor_unfamiliar", 1, _label("sensor", sensor))
        series.add("quantization_error", latest.quantization_error)
        if every_sensor or detector.in_alarm:
            for cause in detector.causes()[: None if every_sensor else _TOP_SENSORS]:
                label = _label("sensor", cause.sensor)
                series.add("sensor_contribution_ratio", cause.share, label)
                series.add("sensor_value", cause.actual, label)
                series.add("sensor_expected_value", cause.expected, label)
        if faults := sensor_faults(machine):
            for sensor in [name for name in faults if name not in muted][:_MOST_FAULTS]:
                labels = _label("sensor", sensor) + _label("fault", faults[sensor])
                series.add("sensor_fault", 1, labels)


def _add_event(series: _Exposition, followed: Followed, alerting: bool) -> None:
    event = followed.event
    its = _label("event", event.id)
    # Without the last notice of a severity, that severity's group would resolve too early.
    last_numbers = {severity: number for number, severity in enumerate(followed.notices, 1)}
    for number, severity in enumerate(followed.notices, 1):
        if number <= len(followed.notices) - _MOST_NOTICES and number != last_numbers[severity]:
            continue
        notice = f'{its},notice="{number}"'
        routing = _label("severity", severity) + _label("group", followed.group)
        series.add("alarm_notice", int(alerting), notice + routing)
        if event.is_silenced or number < len(followed.notices):
            series.add("alarm_acknowledged", 1, notice)
    series.add("alarm_duration_seconds", event.lasted / SECOND, its)
    if event.resembles:
        series.add("alarm_resembles", 1, its + _label("fault", event.resembles))
    for cause in event.causes[:1]:
        labels = _label("sensor", cause.sensor) + _label("unit", event.units.get(cause.sensor, ""))
        series.add("alarm_cause_actual", cause.actual, its + labels)
        series.add("alarm_cause_expected", cause.expected, its + labels)
        if cause.first is not None and cause.peak is not None:
            series.add("alarm_cause_first", cause.first, its + labels)
            series.add("alarm_cause_peak", cause.peak, its + labels)


@lru_cache(maxsize=2**15)
def _label(name: str, value: str) -> str:
    escaped = value.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
    return f',{name}="{escaped}"'
