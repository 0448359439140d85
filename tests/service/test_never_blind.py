"""Every sensor is either scored on fresh values or named as not scored, whatever its feed does.

Each run sends one machine's sensors through one or two gateways, which misbehave in a random mix of
ways and then come right. A gross fault begins in the middle. In every fourth run, the source
is set to `on_change`.
"""

import os

import numpy as np
import pytest

from somwatch.readings import Readings
from somwatch.service.live.intake.reordering import LONGEST_DELAY
from somwatch.times import HOUR, MINUTE, SECOND
from tests.support.alerts import Scrapes
from tests.support.plant import START, changed, fit, healthy
from tests.support.simulation import Simulation, catalog_of

RUNS = int(os.environ.get("SOMWATCH_SIMULATIONS", 40))
RUNS_A_TEST = 20
TROUBLE, FAULT, RIGHT_AGAIN, END = 10, 50, 90, 110
STEPS_TO_NAME, STEPS_TO_RECOVER = 10, 8
LONGEST_UNALERTED = LONGEST_DELAY + 20 * MINUTE  # to wait for a sensor, find it dead, and fire
TROUBLES = ("delay", "skew", "jump", "reorder", "repeat", "backlog", "batch", "deadband", "rate")


@pytest.fixture(scope="module")
def catalogs(tmp_path_factory, model):
    models = {MINUTE: model, 10 * SECOND: fit(healthy(1500, interval=10 * SECOND))}
    return {key: catalog_of(each, tmp_path_factory.mktemp("fleet")) for key, each in models.items()}


def gateway(random, truth, sensors, interval):
    """Its troubles, and its messages as (arrival, readings)."""
    troubles = set(random.choice(TROUBLES, random.integers(4), replace=False).tolist())
    values = np.where(sensors, truth.values, np.nan)
    stamps, arrivals, step = truth.times.copy(), truth.times.copy(), np.arange(END)
    during = (step >= random.choice([0, TROUBLE])) & (step < RIGHT_AGAIN)
    spell = during & (step >= (first := random.integers(TROUBLE, 70))) & (step < first + 20)
    amounts = [30 * SECOND, 2 * MINUTE, 5 * MINUTE, HOUR, 20 * HOUR]
    if "skew" in troubles:
        stamps[during] += random.choice(amounts) * random.choice([-1, 1])
    if "jump" in troubles:
        jumped = spell & (step < first + random.choice([1, 3, 20]))
        stamps[jumped] += random.choice([*amounts, 72 * HOUR]) * random.choice([-1, 1])
    if "delay" in troubles:
        arrivals[during] += random.choice(amounts[:4])
    if "batch" in troubles:
        arrivals[during] += (5 - step[during] % 6) * interval
    if "reorder" in troubles:
        arrivals[during] += random.integers(3 * interval, size=during.sum())
    if "backlog" in troubles:
        arrivals[spell] = arrivals[spell].max() + 6 * interval
    if "deadband" in troubles:
        values[1:][during[1:, None] & (abs(np.diff(truth.values, axis=0)) < 4)] = np.nan
    if "rate" in troubles:
        values[during & (step % random.choice([2, 4, 35]) > 0)] = np.nan
    arrivals[during] = np.minimum(arrivals[during], truth.times[RIGHT_AGAIN] - 1)
    sent = Readings(truth.sensors, stamps, values)
    messages = [(at, sent.rows(arrivals == at)) for at in np.unique(arrivals)]
    if "repeat" in troubles:
        messages += [(at + interval, rows) for at, rows in messages[: len(messages) // 2 : 3]]
    return troubles, messages


def run(catalogs, seed, scrapes):
    """Check the API at each step, and leave in `scrapes` what the alerts must make of the run."""
    random = np.random.default_rng(seed)
    interval = int(random.choice(list(catalogs)))
    column = random.integers(1, 10)
    failing, machine = f"s{column}", f'machine="seed {seed}"'
    truth = changed(healthy(END, seed, interval=interval), failing, slice(FAULT, None), by=40)
    first = np.arange(10) < random.choice([3, 5, 8, 10])
    gateways = [gateway(random, truth, own, interval) for own in (first, ~first) if own.any()]
    troubles = [each for each, _ in gateways]
    sparse = any({"rate", "deadband"} & each for each in troubles)
    messages = sorted((message for _, own in gateways for message in own), key=lambda m: m[0])
    restarts = random.choice(RIGHT_AGAIN, random.integers(3))
    on_change = seed % 4 == 3
    faulty = truth.values[FAULT:, column]
    fault_arrives = min(at for at, rows in messages if np.isin(rows.values, faulty).any())
    dated = date_values(truth, messages)

    # For each sensor, when it was last scored or named, and the date of its newest scored value.
    daemon, told_at, fresh_at = Simulation(catalogs[interval]), *np.full((2, 10), START)
    named_in_fault = []
    for step, time in enumerate(truth.times.tolist()):
        story = f"seed {seed}, step {step} of {troubles}"
        known = len(daemon.steps)
        while messages and messages[0][0] <= time:
            daemon.wait_until(messages[0][0])
            daemon.send(messages.pop(0)[1], on_change=on_change)
        daemon.wait_until(time + interval // 2)
        if step in restarts:
            daemon.restart()
            told_at = np.maximum(told_at, time)
        for steps in daemon.steps[known:]:
            for row in steps.actual[np.isfinite(steps.score)]:
                told_at[np.isfinite(row)] = time
                fresh_at = np.maximum(fresh_at, [dated.get(value, 0) for value in row.tolist()])

        summary = daemon.summary()
        named = truth.sensors if summary["not_scored"] else summary["faulty_sensors"]
        wait = daemon.machine.intake.wait
        told_at[np.isin(truth.sensors, list(named))] = time
        assert (time - told_at <= STEPS_TO_NAME * (3 if sparse else 1) * interval + wait).all(), (
            story
        )
        named_in_fault += [failing in named] * int(time >= fault_arrives)
        alarmed = any(failing in event.sensors for event in daemon.events.values())
        if step == RIGHT_AGAIN - 1 and time - fault_arrives > 2 * wait + 20 * interval:
            assert alarmed or np.mean(named_in_fault) >= 0.5, story
        if step >= RIGHT_AGAIN + STEPS_TO_RECOVER:
            assert (summary["status"], summary["not_scored"]) == ("scored", None), story
            assert summary["clocks_differ"] is None, story
            latest = {cause.sensor: cause.actual for cause in daemon.machine.detector.causes()}
            np.testing.assert_array_equal(
                [latest[name] for name in truth.sensors], truth.values[step], story
            )
        if interval == MINUTE:  # the quicker runs are over before an alert is due
            scrapes.add(step, daemon.scrape().replace('machine="p1"', machine))
            # Where silence means "unchanged", an old value is as good as a new one.
            for sensor in np.flatnonzero((time - fresh_at > LONGEST_UNALERTED) & (not on_change)):
                scrapes.set(step, f'blind{{{machine},sensor="s{sensor}"}}')
            if step == END - 1:
                scrapes.set(step, f"failing{{{machine}}}")
    assert summary["alarm"] and alarmed, story
    assert all(event.end is None or event.end >= event.start for event in daemon.events.values())


def date_values(truth, messages):
    """When each value was measured, as far as anyone can tell.

    A clock that is ahead by just as much as its readings are held up shows nothing amiss.
    """
    dated = dict(zip(truth.values.flat, np.repeat(truth.times, 10).tolist(), strict=True))
    for at, rows in messages:
        for stamp, row in zip(rows.times.tolist(), rows.values, strict=True):
            if abs(stamp - at) <= LONGEST_DELAY:
                dated |= {value: max(dated[value], min(stamp, at)) for value in row[row == row]}
    return dated


@pytest.mark.parametrize("first", range(0, RUNS, RUNS_A_TEST))
def test_a_fault_alarms_or_its_sensor_is_named_and_a_mended_feed_is_scored(
    catalogs, first, program, tmp_path
):
    scrapes = Scrapes()
    for seed in range(first, first + RUNS_A_TEST):
        run(catalogs, seed, scrapes)
    # One alert may take a few minutes to succeed another.
    firing = 'last_over_time(ALERTS{{alertstate="firing", alertname=~"Somwatch({})"}}[7m])'.format
    blind_in_silence = (
        f"blind unless on (machine, sensor) {firing('SensorFault')} "
        f"unless on (machine) {firing('NoData|StaleReadings|PatchyReadings|ClocksDiffer')}"
    )
    fault_without_alert = f"failing unless on (machine) {firing('Alarm')}"
    scrapes.assert_never(program("promtool"), tmp_path, [blind_in_silence, fault_without_alert])
