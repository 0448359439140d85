"""The one phrasing of an alarm's causes, for commands, events, the report and the page."""

from collections.abc import Sequence
from math import floor, isfinite, log10

from somwatch.detect import Cause, Model
from somwatch.errors import counted
from somwatch.times import SECOND, format_duration
from somwatch.vibration import diagnose, is_defect_frequency

Moment = str | int
"""A time in ISO 8601, or a step's number where the data has no times."""

_MOST_CAUSES = 3
_SMALLEST_SHARE = 0.2
_SWING_OVER_SHIFT = 2.5


def leading_causes(causes: Sequence[Cause]) -> list[Cause]:
    """The top cause, and the runners-up that have a real part in the score."""
    runners_up = [cause for cause in causes[1:_MOST_CAUSES] if cause.share >= _SMALLEST_SHARE]
    return [*causes[:1], *runners_up]


def describe_causes(causes: Sequence[Cause], model: Model, *, with_course: bool = False) -> str:
    """Such as "bearing 78 C, expected 64". The causes come largest share first."""
    # A bearing's defect frequency says what is wrong, where a band says only that something is.
    named = sorted(leading_causes(causes), key=lambda cause: not is_defect_frequency(cause.sensor))
    texts = [_describe(cause, model) for cause in named]
    if with_course and named and (top := named[0]).first is not None and top.peak is not None:
        first, peak = (format_value(value, top.mean_shift) for value in (top.first, top.peak))
        texts[0] += f" (at first {first}, peak {peak})"
    return "; ".join(texts)


def _describe(cause: Cause, model: Model) -> str:
    unit, gap, shift = (
        model.units.get(cause.sensor, ""),
        cause.actual - cause.expected,
        cause.mean_shift,
    )

    def amount(value: float, gap: float | None = None) -> str:
        return f"{format_value(value, gap)} {unit}".rstrip()

    if cause.swing > _SWING_OVER_SHIFT * abs(shift):
        about = format_value(cause.expected, cause.swing)
        return f"{cause.sensor} swings by {amount(cause.swing)} about the expected {about}"
    if 2 * gap * shift < shift * shift:  # this one reading does not show it
        side = "above" if shift > 0 else "below"
        reading = amount(cause.actual, shift)
        return f"{cause.sensor} {reading}, and on average {amount(abs(shift))} {side} expected"
    return diagnose(cause.sensor, cause.actual, cause.expected) or (
        f"{cause.sensor} {amount(cause.actual, gap)}, expected {format_value(cause.expected, gap)}"
    )


def format_value(value: float, gap: float | None = None) -> str:
    """A value with just the decimals that show two digits of `gap`, or else of itself."""
    size = abs(gap or value)
    if not (isfinite(size) and 1e-9 < size < 1e15 and abs(value) < 1e15):
        return f"{value:.3g}"
    return f"{value:z.{max(1 - floor(log10(size)), 0)}f}"


def format_moment(moment: Moment) -> str:
    return moment if isinstance(moment, str) else f"step {moment}"


def format_span(seconds: float, timed: bool) -> str:
    return format_duration(seconds * SECOND) if timed else counted(round(seconds), "step")
