"""The numeric kernel that turns each map unit's Gaussian into one prediction per direction.

For a unit with precision matrix P and mean m, the gradient g = P (x - m) gives every direction's
residual from its conditional mean, g / diag(P), and the squared distance without that direction.
Units are weighted by that distance, so a faulty sensor cannot select the unit that explains it.

A masked direction is marginalized with the sweep operator: it is still predicted, but it predicts
no other direction and does not count in the distance.
"""

from typing import NamedTuple

import numpy as np

from somwatch.backend import Kernel
from somwatch.readings import Flags, Floats, Ints

DEGREES_OF_FREEDOM = 4.0
"""Of the Student's t distribution that weights the units and scales the variances."""
MIN_PRECISION = 1e-7
"""Keeps a direction finite that lies wholly within the masked ones."""


class Units(NamedTuple):
    """The units in standardized coordinates. Every array has a leading `machine_count` axis.

    The first directions are the sensors. Each further one is a redundant group's common shift.
    """

    precisions: Floats
    """(direction_count, metric_count, direction_count)"""
    metric_indices: Ints
    """(unit_count,): each unit's index into `precisions`. Units may share one."""
    means: Floats
    """(unit_count, sensor_count)"""
    mean_gradients: Floats
    """(unit_count, direction_count), as are the next two: precisions times means."""
    variances: Floats
    direction_penalties: Floats
    """The factor on `penalties` for leaving out one direction."""
    penalties: Floats
    """(unit_count,): the log determinant and the prior, as a factor on the squared distance."""
    pattern_ids: Ints


class UnitOutput(NamedTuple):
    residuals: Floats
    """(row_count, direction_count), standardized."""
    variances: Floats
    """They grow with the distance of the other directions from the map, as a Student's t's do."""
    winners: Ints
    squared_distances: Floats


def _combine_arrays(
    units: Units,
    machine_indices: Ints,
    rows: Floats,
    products: Floats,
    masks: Flags,
    out: UnitOutput,
) -> None:
    groups: list[Ints | slice] = [slice(None)]
    if (masks != masks[0]).any() or (machine_indices != machine_indices[0]).any():
        keys = np.column_stack([machine_indices, np.packbits(masks, axis=1)])
        order = np.lexsort(keys.T)
        groups = [*np.split(order, np.flatnonzero(np.diff(keys[order], axis=0).any(axis=1)) + 1)]
    for selection in groups:
        own = Units._make(array[machine_indices[selection][0]] for array in units)
        results = _combine_group(own, rows[selection], products[selection], masks[selection][0])
        for column, result in zip(out, results, strict=True):
            column[selection] = result


def _combine_group(units: Units, rows: Floats, products: Floats, mask: Flags) -> UnitOutput:
    """For one machine and one mask. Arrays are (unit_count, row_count, direction_count)."""
    sensor_count = rows.shape[1]
    degrees = DEGREES_OF_FREEDOM + sensor_count - 1
    gradients = products.swapaxes(0, 1)[units.metric_indices]
    gradients -= units.mean_gradients[:, None]
    sensor_gradients = gradients[..., :sensor_count]
    distances = np.vecdot(sensor_gradients, rows) - np.matvec(sensor_gradients, units.means)
    variances, penalties = units.variances, units.penalties
    direction_penalties = units.direction_penalties
    if len(masked := np.flatnonzero(mask)):
        columns = units.precisions[masked][:, units.metric_indices].swapaxes(0, 1)
        block = columns[..., masked] + MIN_PRECISION * np.eye(len(masked))
        covariance = np.linalg.inv(block)
        masked_residuals = gradients[..., masked] @ covariance
        distances -= np.vecdot(masked_residuals, gradients[..., masked])
        gradients -= masked_residuals @ columns
        explained = ((covariance @ columns) * columns).sum(axis=1)
        variances = 1 / np.maximum(1 / variances - explained, MIN_PRECISION)
        variances[:, masked] = np.einsum("umm->um", covariance)
        penalties = penalties * np.exp(np.linalg.slogdet(block)[1] / degrees)
        direction_penalties = np.where(mask, 1.0, direction_penalties)
    residuals = gradients * variances[:, None]
    if len(masked):
        residuals[..., masked], gradients[..., masked] = masked_residuals, 0.0
    distances = np.maximum(distances, 0.0)
    winners = ((DEGREES_OF_FREEDOM + distances) * penalties[:, None]).argmin(axis=0)

    gradients *= residuals
    others = np.subtract(DEGREES_OF_FREEDOM + distances[..., None], gradients, out=gradients)
    np.maximum(others, DEGREES_OF_FREEDOM, out=others)
    weights = (1 / (penalties[:, None] * direction_penalties))[:, None] / others
    weights *= weights
    weights *= weights
    if units.pattern_ids.any():
        weights *= (units.pattern_ids[:, None] == units.pattern_ids[winners])[..., None]
    total = weights.sum(axis=0)
    inflation = np.einsum("urd,urd->rd", weights, others) / total / degrees
    within = np.einsum("urd,ud->rd", weights, variances) / total
    weights *= residuals
    residual = weights.sum(axis=0) / total
    between = np.einsum("urd,urd->rd", weights, residuals) / total - residual**2
    winner_distances = distances[winners, np.arange(len(rows))]
    variance = (within + between.clip(0, 1)) * np.maximum(inflation, 1)
    return UnitOutput(residual, variance, winners, winner_distances)


def _combine_loop(
    units: Units,
    machine_indices: Ints,
    rows: Floats,
    products: Floats,
    masks: Flags,
    out: UnitOutput,
) -> None:
    """Row by row. The sweeps are reused while the machine and the mask repeat."""
    (row_count, sensor_count), (_, unit_count, width) = rows.shape, units.variances.shape
    degrees = DEGREES_OF_FREEDOM + sensor_count - 1
    max_mask_size = 0
    for i in range(row_count):
        size = 0
        for j in range(width):
            size += masks[i, j]
        max_mask_size = max(max_mask_size, size)
    masked, mask_size = np.empty(max_mask_size, np.int64), 0
    columns, pivots = np.empty((max_mask_size, unit_count, width)), np.empty((width, unit_count))
    gradients, variances = np.empty((unit_count, width)), np.empty((unit_count, width))
    gains, priors = np.empty((unit_count, width)), np.empty((unit_count, width))
    penalties, distances = np.empty(unit_count), np.empty(unit_count)
    unmasked, sums = np.empty(width), np.empty((5, width))
    for i in range(row_count):
        m = machine_indices[i]
        changed = i == 0 or m != machine_indices[i - 1]
        for j in range(width):
            changed |= masks[i, j] != masks[i - 1, j]
        if changed:
            mask_size = 0
            for j in range(width):
                unmasked[j] = 1.0 - masks[i, j]
                if masks[i, j]:
                    masked[mask_size] = j
                    mask_size += 1
            for u in range(unit_count):
                determinant_factor = 1.0
                for j in range(width):
                    variances[u, j] = 1 / units.variances[m, u, j]  # as yet the precision
                for k in range(mask_size):
                    v = masked[k]
                    for j in range(width):
                        columns[k, u, j] = units.precisions[m, v, units.metric_indices[m, u], j]
                    for earlier in range(k):
                        factor = columns[earlier, u, v] * pivots[earlier, u]
                        for j in range(width):
                            columns[k, u, j] -= factor * columns[earlier, u, j]
                    pivots[k, u] = pivot = 1 / (max(columns[k, u, v], 0.0) + MIN_PRECISION)
                    determinant_factor /= pivot ** (1 / degrees)
                    for j in range(width):
                        variances[u, j] -= columns[k, u, j] ** 2 * pivot
                    variances[u, v], columns[k, u, v] = -pivot, 1 / pivot - 1
                penalties[u] = units.penalties[m, u] * determinant_factor
                for j in range(width):
                    gain = 1 / max(variances[u, j], MIN_PRECISION)
                    gains[u, j] = 1.0 if masks[i, j] else gain
                    variances[u, j] = -variances[u, j] if masks[i, j] else gain
                    penalty = 1.0 if masks[i, j] else units.direction_penalties[m, u, j]
                    priors[u, j] = 1 / (penalties[u] * penalty)

        winner, min_misfit = 0, np.inf
        for u in range(unit_count):
            metric, distance = units.metric_indices[m, u], 0.0
            for j in range(width):
                gradients[u, j] = products[i, metric, j] - units.mean_gradients[m, u, j]
            for j in range(sensor_count):
                distance += gradients[u, j] * (rows[i, j] - units.means[m, u, j])
            for k in range(mask_size):
                residual = gradients[u, masked[k]] * pivots[k, u]
                distance -= residual * gradients[u, masked[k]]
                for j in range(width):
                    gradients[u, j] -= columns[k, u, j] * residual
            distances[u] = max(distance, 0.0)
            misfit = (DEGREES_OF_FREEDOM + distances[u]) * penalties[u]
            if misfit < min_misfit:
                winner, min_misfit = u, misfit
        out.winners[i], out.squared_distances[i] = winner, distances[winner]

        sums.fill(0.0)
        for u in range(unit_count):
            if units.pattern_ids[m, u] == units.pattern_ids[m, winner]:
                distance = distances[u]
                for j in range(width):
                    residual = gradients[u, j] * gains[u, j]
                    own_part = residual * gradients[u, j] * unmasked[j]
                    others = DEGREES_OF_FREEDOM + max(distance - own_part, 0.0)
                    weight = (priors[u, j] / others) ** 4
                    sums[0, j] += weight
                    sums[1, j] += weight * residual
                    sums[2, j] += weight * residual * residual
                    sums[3, j] += weight * variances[u, j]
                    sums[4, j] += weight * others
        for j in range(width):
            share = 1 / sums[0, j]
            out.residuals[i, j] = residual = sums[1, j] * share
            between = min(max(sums[2, j] * share - residual * residual, 0.0), 1.0)
            inflation = max(sums[4, j] * share / degrees, 1.0)
            out.variances[i, j] = (sums[3, j] * share + between) * inflation


combine_units = Kernel(_combine_arrays, _combine_loop)
"""Fill `out`. `products`: (row_count, metric_count, direction_count), `rows` times precisions."""
