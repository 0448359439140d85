"""A report's first words. They are green only for a machine that was seen, up to the end."""

from collections import Counter
from collections.abc import Iterable
from enum import Enum
from typing import Literal, NamedTuple

from somwatch.errors import counted
from somwatch.evaluate import Evaluation
from somwatch.evaluate.evaluation import Episode
from somwatch.evaluate.text import describe_coverage, describe_faulty_sensors, percent
from somwatch.evaluate.wording import format_moment, format_span

Tone = Literal["alarm", "caution", "warning", "notice", "ok", "idle"]

TOLERATED_UNSEEN = 0.1

_LEAST_JUDGED = 0.25
_SENSORS_NAMED = 5


class Standing(Enum):
    """Worst first, each with its tone and what is said of a number of such machines."""

    CRITICAL = "alarm", "in a critical alarm"
    WARNING = "caution", "in a warning"
    UNKNOWN = "warning", "could not be scored"
    PARTLY_SEEN = "warning", "only partly seen"
    CLEARED = "warning", "cleared an alarm"
    UNFAMILIAR = "notice", "in unfamiliar conditions"
    STOPPED = "idle", "stopped, at the end or mostly"
    QUIET = "ok", "stayed quiet"

    @property
    def rank(self) -> int:
        return list(Standing).index(self)


class Conclusion(NamedTuple):
    tone: Tone
    headline: str
    detail: str
    standing: Standing = Standing.UNKNOWN


def conclude(result: Evaluation, behind_seconds: float = 0.0) -> Conclusion:
    """`behind_seconds` is how long before its fleet's data this machine's data ends."""
    coverage, caveats = result.coverage, _caveats(result, behind_seconds)
    judged = format_span(coverage.judged_ratio * coverage.span_seconds, result.timed)
    alarms = [alarm for alarm in result.alarms if alarm.verdict != "normal"]
    accepted = len(result.alarms) - len(alarms)
    remarks = [*caveats, f"{describe_coverage(result)}."]
    if coverage.unfamiliar_ratio:
        share = percent(coverage.unfamiliar_ratio)
        remarks.append(f"For {share} of the time, conditions were unlike any in training.")
    if result.fitness == "review":
        remarks.append("The model is marked for review: see its calibration.")
    if accepted:
        remarks.append(f"Not counted: {counted(accepted, 'alarm')} with the verdict normal.")

    def conclusion(standing: Standing, headline: str, *lead: str) -> Conclusion:
        return Conclusion(standing.value[0], headline, " ".join([*lead, *remarks]), standing)

    if coverage.last_judged is None:
        return conclusion(Standing.UNKNOWN, "Nothing could be scored", "Its health is unknown.")
    if still_open := [alarm for alarm in alarms if alarm.end is None]:
        alarm = max(still_open, key=lambda alarm: alarm.gravity)
        length = format_span(alarm.duration_seconds, result.timed)
        before = alarms.index(alarm)
        return conclusion(
            Standing.CRITICAL if alarm.severity == "critical" else Standing.WARNING,
            f"In alarm for {length} ({alarm.severity})",
            f"{_story(alarm)}.",
            f"It began at {format_moment(alarm.start)}, and "
            f"{counted(before, 'alarm') if before else 'no alarm'} came before it.",
            *(f"Also open: {_story(other)}." for other in still_open if other is not alarm),
        )
    if alarms:
        alarm = max(alarms, key=lambda alarm: alarm.duration_seconds)
        return conclusion(
            Standing.CLEARED,
            f"{counted(len(alarms), 'alarm')} in {judged}, now cleared",
            f"{'The longest' if len(alarms) > 1 else 'It'} began at {format_moment(alarm.start)} "
            f"and lasted {format_span(alarm.duration_seconds, result.timed)}: {_story(alarm)}.",
        )
    if caveats:
        return conclusion(Standing.PARTLY_SEEN, f"Only partly seen: no alarm in {judged}")
    if coverage.ends_unfamiliar or coverage.unfamiliar_ratio > TOLERATED_UNSEEN:
        headline = f"Unfamiliar conditions: no alarm in {judged}"
        return conclusion(Standing.UNFAMILIAR, headline, "Only a gross fault shows in them.")
    if coverage.last_status != "scored":
        return conclusion(Standing.STOPPED, f"Stopped at the end, after no alarm in {judged}")
    if coverage.judged_ratio < _LEAST_JUDGED:
        return conclusion(Standing.STOPPED, f"Mostly stopped: no alarm in {judged}")
    as_trained = [] if accepted else ["The machine behaved as it did in training."]
    return conclusion(Standing.QUIET, f"No alarm in {judged}", *as_trained)


def conclude_on_fleet(standings: Iterable[Standing]) -> Conclusion:
    counts = Counter(standings)
    present = [standing for standing in Standing if counts[standing]]
    alarmed = counts[Standing.CRITICAL] + counts[Standing.WARNING]
    # A standby machine that is stopped says nothing against the rest.
    worst = next((each for each in present if each is not Standing.STOPPED), Standing.STOPPED)
    return Conclusion(
        worst.value[0],
        f"{alarmed:,} of {counted(counts.total(), 'machine')} in alarm at the end of the data",
        " ".join(f"{counts[standing]:,} {standing.value[1]}." for standing in present),
        worst,
    )


def _story(alarm: Episode) -> str:
    return alarm.summary + (f" (verdict: {alarm.verdict})" if alarm.verdict else "")


def _caveats(result: Evaluation, behind_seconds: float) -> list[str]:
    coverage, caveats = result.coverage, []
    if result.fitness == "reject":
        caveats.append("The model is unfit, and may notice nothing.")
    if behind_seconds:
        caveats.append(f"Its data ends {format_span(behind_seconds, True)} before the fleet's.")
    if coverage.doubtful_stop:
        caveats.append(
            f"{coverage.doubtful_stop} says that the machine is stopped, but the other sensors "
            "read as when it runs."
        )
    if result.faulty_sensors:
        caveats.append(f"At the end, {describe_faulty_sensors(result)}.")
    if absent := sorted(coverage.absent_sensors.items(), key=lambda item: -item[1]):
        named = ", ".join(
            f"{name} from {percent(share)}" for name, share in absent[:_SENSORS_NAMED]
        )
        more = f", and {len(absent) - _SENSORS_NAMED} more" if absent[_SENSORS_NAMED:] else ""
        caveats.append(f"Missing from the scored steps: {named}{more}.")
    ends_unseen = coverage.last_status == "no_data"
    if ends_unseen or coverage.unseen_ratio > TOLERATED_UNSEEN:
        last = ", the end included" if ends_unseen else ""
        caveats.append(f"Data was lacking for {percent(coverage.unseen_ratio)} of the time{last}.")
    return caveats
