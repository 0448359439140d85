import numpy as np

from somwatch.demo import FAULTS, Pump
from somwatch.evaluate import backtest
from somwatch.readings import Readings
from somwatch.times import MINUTE
from somwatch.train.feedback.library import NEW, Library, signature_of
from tests.support.plant import START, changed, fit, healthy


def causes(model, readings):
    """At the end of the longest alarm."""
    run = backtest(model, readings)
    return max(run.alarms, key=lambda alarm: run.end_of(alarm) - alarm.start).causes


def taught(model, examples):
    faults = [(name, signature_of(causes(model, readings), model)) for name, readings in examples]
    return Library(model.mapped, faults)


def off(sensor, by, seed=1):
    return changed(healthy(160, seed, sensors=6), sensor, slice(60, None), by=by)


def test_size_does_not_matter_but_side_and_steadiness_do(model):
    library = taught(model, [("hot", off("s3", 10)), ("leak", off("s1", -10))])
    shaking = 10 * np.sin(np.arange(100) / 2)
    cases = [("s3", 40), ("s3", 4), ("s1", -20), ("s3", -10), ("s4", 10), ("s3", shaking)]
    names = [library.recognize(causes(model, off(*case, seed=2)), model) for case in cases]
    assert names == ["hot", "hot", "leak", NEW, NEW, NEW]


def test_one_name_can_have_two_looks(model):
    examples = [("seal", off(sensor, 10, seed)) for sensor in ("s2", "s4") for seed in (1, 2)]
    library = taught(model, examples)
    for sensor in ("s2", "s4"):
        assert library.recognize(causes(model, off(sensor, 8, 3)), model) == "seal"


def test_faults_of_other_kinds_of_machine_are_no_library(model):
    library = Library(model.mapped, [("surge", {"s3": (9.0, 0.0), "inlet": (0.0, 0.0)})])
    assert library.recognize(causes(model, off("s3", 10)), model) is None


def test_the_faults_of_one_pump_are_named_on_another():
    def faulty(fault, seed, severity):
        pump = Pump(seed)
        pump.start_fault(fault, severity=severity)
        return pump.run(100)

    model = fit(Pump(0).run(7200))
    library = taught(model, [(fault, faulty(fault, 1, 1.0)) for fault in FAULTS])
    for fault in FAULTS:
        for seed, severity in ((2, 0.5), (3, 1.0), (4, 1.5)):
            assert library.recognize(causes(model, faulty(fault, seed, severity)), model) == fault


def test_tennessee_eastman_faults_are_named_and_others_are_new(public_data):
    def tep(run):
        values = np.loadtxt(public_data / "tep" / f"{run}.dat")
        values = np.ascontiguousarray(values.T if run == "d00" else values)
        times = START + 3 * MINUTE * np.arange(len(values))
        return Readings(tuple(f"x{n}" for n in range(52)), times, values)

    def name(fault):
        readings = tep(f"d{fault:02}_te")
        return backtest(model, readings).alarms and library.recognize(
            causes(model, readings), model
        )

    model, known = fit(tep("d00")), (1, 2, 4, 5, 6, 7)
    library = taught(model, [(str(fault), tep(f"d{fault:02}")) for fault in known])
    # Fault 6 shuts the plant down, at another time in each run, and is mostly a sensor's dropout.
    assert [name(fault) for fault in known if fault != 6] == [
        str(fault) for fault in known if fault != 6
    ]
    unknown = [name(fault) for fault in (8, 10, 12, 13, 14, *range(16, 22))]
    assert unknown.count(NEW) >= 8
