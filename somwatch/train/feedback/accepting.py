"""Teaching a model that one alarm's pattern is normal, with no change to its limits.

The pattern is an offset in the alarm's own sensors, which may grow with their expected values. So
every trained unit gets a copy that is moved by it, and widened only as far as the replay needs.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from somwatch.detect import Model
from somwatch.detect.gaussians import Map
from somwatch.detect.rounding import round_mantissa
from somwatch.readings import Flags, Floats
from somwatch.train.feedback.incidents import Incident, Replay
from somwatch.train.fitting import invert_covariances

_MIN_PATTERN_SCORE, _MAX_USUAL_SCORE = 0.85, 0.75
_MAX_NOISE = 12.0  # in healthy standard deviations
_MIN_NOISE = 1.5
_MAX_LINE_RESIDUAL = 0.6
_WIDTH_FACTORS = (1.5, 2.2)
_COPY_COST = 1.0  # so that a tie goes to the trained unit
_STEPS_PER_MEAN = 12
_MAX_SYMPTOM_ROUNDS = 4
_MIN_STDS_FOR_SLOPE, _MAX_SLOPE = 1.5, 0.5


class _Pattern(NamedTuple):
    """All standardized. A sensor reads `offset` plus `slope` times its healthy value too high."""

    offset: Floats
    slope: Floats
    covariance: Floats
    """What the pattern adds to each unit's."""


def accept(model: Model, incident: Incident, sensors: Collection[str] = ()) -> Model | None:
    """A model that is quiet on the incident, or None if its readings are too erratic for that.

    It does not cover sensors that have an alarm of their own, unless `sensors` is empty.
    """
    whole = Replay.of(model, incident)
    own = np.isin(model.mapped, list(sensors or whole.sensors))
    others = tuple(whole.sensors - set(sensors)) if sensors else ()
    replay = Replay.of(model, incident, others) if others else whole
    if not replay.is_alarming.any():
        return model

    trained = model.map.select_units(model.map.patterns == 0)
    # Muted, the pattern's sensors are predicted from the rest alone, and not from each other.
    # That can reveal smaller symptoms, which the larger ones hid. They are part of the pattern.
    for _ in range(_MAX_SYMPTOM_ROUNDS):
        unaided = Replay.of(
            replace(model, map=trained), incident, (*others, *compress(model.mapped, own))
        )
        revealed = np.isin(model.mapped, list(unaided.sensors))
        if not revealed.any() or (own | revealed).all():
            break
        own |= revealed
    is_high = replay.score > _MIN_PATTERN_SCORE
    residuals = (unaided.residuals[is_high] / trained.scale).clip(-1e3, 1e3) * own
    levels = (unaided.expected[is_high] - trained.centre) / trained.scale
    stds = model.atlas.spreads / trained.scale
    # The score lingers after a pattern has gone, and those steps are no part of it.
    magnitudes = np.nan_to_num(np.abs(residuals / stds)).max(axis=1)
    present = magnitudes >= min(np.median(magnitudes) / 4, 2.0)
    residuals, levels = residuals[present], levels[present]
    residuals = np.where(np.isnan(residuals), _compute_medians(residuals), residuals)
    noise = _compute_medians(np.abs(np.diff(residuals, axis=0))) * own
    if (noise > _MAX_NOISE * stds).any():
        return None
    noise *= noise > _MIN_NOISE * stds
    fallback = None
    for patterns in _propose_patterns(residuals, levels, noise, own, stds):
        trial = replace(model, map=_add_patterns(model.map, trained, patterns), parent_id=model.id)
        if not (replay := Replay.of(trial, incident, others)).is_alarming.any():
            # One replay can be quiet by luck. The bulk of its scores cannot be low by luck.
            if np.quantile(replay.score, 0.75) < _MAX_USUAL_SCORE:
                return trial
            fallback = fallback or trial
    return fallback


def _propose_patterns(
    residuals: Floats, levels: Floats, noise: Floats, own: Flags, stds: Floats
) -> Iterator[list[_Pattern]]:
    """The line alone if the residuals keep to it, and then with the whole range that they cover."""
    stds, parts = np.hypot(stds, noise), len(residuals) // _STEPS_PER_MEAN + 1
    means, at = (
        np.array([*map(_compute_medians, np.array_split(a, parts))]) for a in (residuals, levels)
    )
    moved = at - at.mean(axis=0)
    margin = (_MIN_STDS_FOR_SLOPE * stds) ** 2
    slope = ((moved * means).mean(axis=0) / (moved.var(axis=0) + margin)).clip(
        -_MAX_SLOPE, _MAX_SLOPE
    )
    line = _Pattern(
        _compute_medians(residuals - slope * levels), slope, np.diag((1.3 * noise) ** 2)
    )
    if (
        _compute_medians(np.abs(means - line.offset - slope * at)) < _MAX_LINE_RESIDUAL * stds
    ).all():
        yield [line]
    covered = np.vstack([residuals, np.zeros(len(own))])[:, own]
    axes = np.linalg.svd(covered - covered.mean(axis=0), full_matrices=False)[2]
    low, high = (extreme(covered @ axes.T, axis=0) for extreme in (np.min, np.max))
    directions = np.zeros((len(axes), len(own)))
    directions[:, own] = axes
    half_widths = directions * ((high - low) / 2)[:, None]
    for width_factor in _WIDTH_FACTORS:
        middle, covariance = (
            (low + high) / 2 @ directions,
            width_factor**2 * half_widths.T @ half_widths,
        )
        yield [line, _Pattern(middle, np.zeros(len(own)), covariance)]


def _add_patterns(som: Map, trained: Map, patterns: list[_Pattern]) -> Map:
    for offset, slope, added in patterns:
        offset, slope = round_mantissa(offset, 1.0), round_mantissa(slope, 1.0)
        moved = offset * som.scale + slope * (trained.means - som.centre)
        covariances = np.linalg.inv(trained.precisions) * np.outer(1 + slope, 1 + slope)
        precisions = invert_covariances(covariances + round_mantissa(added, 1e-3))
        som = som._replace(
            means=np.vstack([som.means, trained.means + moved]),
            precisions=np.concatenate([som.precisions, precisions]),
            metrics=np.append(som.metrics, trained.metrics + len(som.precisions)),
            # A wider copy costs no more, or the narrower units would win its ends and alarm there.
            costs=np.append(som.costs, round_mantissa(trained.costs + _COPY_COST, 1.0)),
            patterns=np.append(som.patterns, np.full(len(moved), som.patterns.max() + 1)),
            offsets=np.vstack([som.offsets, moved]),
        )
    return som


def _compute_medians(rows: Floats) -> Floats:
    """Of each column's numbers, and 0 where it has none."""
    return np.array([np.median(c[np.isfinite(c)]) if np.isfinite(c).any() else 0.0 for c in rows.T])
