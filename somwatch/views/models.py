"""What a report says about a model."""

from typing import get_args

from somwatch.detect import Model
from somwatch.detect.model import Fitness
from somwatch.errors import counted
from somwatch.evaluate.text import Table
from somwatch.evaluate.wording import format_value
from somwatch.train import summarize
from somwatch.views.conclusion import Conclusion, Tone

Facts = list[tuple[str, str]]
"""Titles and what follows them. A fact of several lines has no title after the first."""

# A fit model is not green, since that would be taken for a word on the machine.
_FITNESS: dict[Fitness, tuple[Tone, str]] = {
    "ready": ("idle", "Ready"),
    "review": ("warning", "To review"),
    "reject": ("alarm", "Rejected"),
}


def conclude_on_model(model: Model) -> Conclusion:
    tone, word = _FITNESS[model.summary.fitness]
    sensors, steps = counted(len(model.mapped), "sensor"), counted(model.summary.steps, "step")
    caveat = "No data was given, so this says nothing about the machine's health."
    headline = f"{word}: a model of {sensors}, learned from {steps}"
    return Conclusion(tone, headline, " ".join([*model.summary.doubts, caveat]))


def conclude_on_models(models: dict[str, Model]) -> Conclusion:
    found = [model.summary.fitness for model in models.values()]
    counts = (f"{found.count(key):,} {word.lower()}" for key, (_, word) in _FITNESS.items())
    return Conclusion(
        _FITNESS[max(found, key=get_args(Fitness).index)][0],
        f"{counted(len(models), 'model')}: {', '.join(counts)}",
        "No data was given, so this says nothing about the machines' health.",
    )


def least_fit_first(models: dict[str, Model]) -> list[str]:
    return sorted(models, key=lambda name: -get_args(Fitness).index(models[name].summary.fitness))


def tabulate_sensitivity(model: Model) -> Table:
    shifts, spreads, critical = model.sensitivity, model.spreads, model.critical

    def row(name: str) -> tuple[str, ...]:
        unit, own = model.units.get(name, ""), model.settings.sensors.get(name)
        if name not in shifts:
            return (
                name,
                "nothing: a driver" if name in model.settings.drivers else "nothing",
                "",
                "",
            )
        limits = {"below": own.critical_below, "above": own.critical_above} if own else {}
        declared = "".join(f", or {side} {at:g}" for side, at in limits.items() if at is not None)
        sizes = (
            f"{format_value(each[name])} {unit}".rstrip() for each in (shifts, critical, spreads)
        )
        return name, next(sizes), next(sizes) + declared, next(sizes)

    return [
        ("Sensor", "Smallest shift", "Critical shift", "Healthy spread"),
        *map(row, model.mapped),
    ]


def describe_training(model: Model) -> Facts:
    """What `train` printed, and the choices that were made for it."""
    settings, rule = model.settings, model.settings.running
    lines = (line.partition("  ") for line in summarize(model).splitlines())
    chosen = {
        "Excluded": ", ".join(settings.exclude) or "no stretch of the history",
        "Ignored": ", ".join(model.summary.ignored) or "no column",
        "Running": f"while {rule.sensor} is above {rule.above:g}" if rule else "always",
        "Drivers": ", ".join(settings.drivers) or "none declared",
    }
    if settings.threshold is not None:
        chosen["Set by hand"] = f"the threshold of {settings.threshold:g}, so no budget applies"
    return [*((title, fact.strip()) for title, _, fact in lines), *chosen.items()]
