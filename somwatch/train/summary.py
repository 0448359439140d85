"""The text summary of a trained model."""

from math import sqrt
from statistics import NormalDist

from somwatch.detect import Model
from somwatch.times import SECOND, format_duration, format_time

UNTIMED_STEPS_A_MONTH = 21_600
_MAX_LISTED_NAMES = 12


def compute_poisson_upper_bound(observed_count: int) -> float:
    """The upper 95% bound on the mean of a Poisson count (Wilson-Hilferty approximation)."""
    shape = observed_count + 1
    return shape * (1 - 1 / (9 * shape) + NormalDist().inv_cdf(0.95) / (3 * sqrt(shape))) ** 3


def summarize(model: Model) -> str:
    summary = model.summary
    span = f"{summary.steps:,} steps"
    if model.timed:
        span += (
            f" of {format_duration(model.interval)}, "
            f"from {format_time(summary.start)} to {format_time(summary.end)}"
        )
    if summary.machines > 1:
        span += f", of {summary.machines} machines"
    left_out = [f"{name}: {reason}" for name, reason in summary.left_out.items()]
    lines = {
        "Model": model.id + (f", made from {model.parent_id}" if model.parent_id else ""),
        "Fitness": "\n".join((summary.fitness, *summary.doubts)),
        "Learned from": span,
        "Sensors": f"{len(model.mapped)}: {_format_names(model.mapped)}",
        "Left out": "\n".join((*left_out, *_format_faults(model))),
        "Would notice": _format_sensitivity(model),
        "Map": "{} x {}".format(*summary.shape),
        "Threshold": f"a quantization error of {model.threshold:.3g}, which scores 1",
        "False alarms": _format_false_alarms(model),
    }
    indent = "\n" + " " * 14
    return "\n".join(
        f"{title:<14}{text.replace(chr(10), indent)}" for title, text in lines.items() if text
    )


def _format_names(names: tuple[str, ...]) -> str:
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return ", ".join(names[:_MAX_LISTED_NAMES]) + (
        f" and {omitted_count} more" if omitted_count > 0 else ""
    )


def _format_faults(model: Model) -> list[str]:
    def format_timestamp(time: int) -> str:
        return format_time(time) if model.timed else str(time // SECOND)

    return [
        f"{format_timestamp(stretch.start)}..{format_timestamp(stretch.end)}: "
        f"looks like a fault in {stretch.sensor}"
        for stretch in model.summary.unhealthy
    ]


def _format_sensitivity(model: Model) -> str:
    """List the smallest detectable shifts. If truncated, keep the largest relative to `scale`."""
    shifts, scales = model.sensitivity, dict(zip(model.mapped, model.map.scale, strict=True))
    least_sensitive = sorted(shifts, key=lambda name: -shifts[name] / scales[name])[
        : 2 * _MAX_LISTED_NAMES
    ]
    lines = [
        f"{name}: a lasting shift of {float(f'{shift:.2g}'):g} {model.units.get(name, '')}".rstrip()
        for name, shift in shifts.items()
        if name in least_sensitive
    ]
    lines += [
        f"{name}: a driver, which shows only through the others"
        if name in model.settings.drivers
        else f"{name}: only its declared limits apply"
        for name in model.mapped
        if name not in shifts
    ]
    if omitted_count := len(shifts) - len(least_sensitive):
        lines.append(f"and less, for their range, in {omitted_count} more: see `inspect --json`")
    return "\n".join(lines)


def _format_false_alarms(model: Model) -> str:
    summary = model.summary
    duration, rate_unit = format_duration(summary.held_out), "a month"
    if not model.timed:
        duration = f"{summary.held_out // model.interval:,} steps"
        rate_unit = f"in {UNTIMED_STEPS_A_MONTH:,} steps"
    text = (
        f"{summary.held_out_alarms} in {duration} of held-out history, which vouches for at most "
        f"{float(f'{summary.vouched_per_month:.2g}'):,.10g} {rate_unit} at 95%"
    )
    if summary.held_out_time_in_alarm:
        text += f"\nIn alarm for {summary.held_out_time_in_alarm:.1%} of that time"
    return text
