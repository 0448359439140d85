from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from somwatch.errors import InputError
from somwatch.history import HistoryReader, HistoryWriter
from somwatch.history.reader import ALWAYS
from somwatch.times import DAY, HOUR, MINUTE
from tests.support.plant import START

ROOM = 1 << 30
LATER = START + 1000 * DAY
MODEL = SimpleNamespace(mapped=("a", "b"), interval=10 * MINUTE)


def made_up(count, seed=0, sensors=2):
    """As much of `Steps` as the history takes. Single precision holds its values exactly."""
    actual, expected = np.random.default_rng(seed).integers(-999, 999, (2, count, sensors)) / 8
    return SimpleNamespace(
        times=START + np.arange(count) * MODEL.interval,
        status=np.zeros(count, np.uint8),
        severity=np.zeros(count, np.uint8),
        unfamiliar=np.zeros(count, bool),
        score=abs(actual[:, 0]),
        actual=actual,
        expected=expected,
    )


def part(steps, rows):
    return SimpleNamespace(**{name: column[rows] for name, column in vars(steps).items()})


def write(folder, steps, *, block=5000, room=ROOM, model=MODEL):
    writer = HistoryWriter(folder)
    for start in range(0, len(steps.times), block):
        writer.write([("p1", model, part(steps, slice(start, start + block)))], LATER, room)
    writer.write([], LATER + 2 * HOUR, room)
    writer.close()
    assert writer.problem is None
    return HistoryReader(folder)


@settings(max_examples=15)
@given(
    st.lists(st.tuples(st.integers(1, 40), st.booleans(), st.booleans()), min_size=1, max_size=9)
)
def test_each_step_counts_once_however_it_is_cut_folded_and_restarted(tmp_path_factory, plan):
    folder, now, done = tmp_path_factory.mktemp("history"), LATER, 0
    steps, writer = made_up(sum(count for count, *_ in plan)), HistoryWriter(folder)
    for count, folds, restarts in plan:
        now += 2 * HOUR * folds
        writer.write([("p1", MODEL, part(steps, slice(done, done := done + count)))], now, ROOM)
        if restarts:
            writer.close()
            writer = HistoryWriter(folder)
    for unfolded in (None, writer.unfolded("p1")):
        track = HistoryReader(folder).track("p1", ALWAYS, "b", unfolded)
        assert track.times.tolist() == steps.times.tolist()
        assert track.expected.tolist() == steps.expected[:, 1].tolist()
    [(_, hours)] = HistoryReader(folder).hours(ALWAYS)
    deviation = steps.actual - steps.expected
    assert hours.steps.sum() == done
    means = [deviation[start : start + 6].mean(axis=0) for start in range(0, done, 6)]
    assert hours.deviation == pytest.approx(np.array(means), abs=1e-4)
    writer.close()


def test_a_year_keeps_its_extremes_and_the_last_week_and_events_in_full(tmp_path):
    steps = made_up(400 * 144)
    steps.severity[20_000:20_100] = 1
    steps.actual[10_003, 1], steps.actual[10_004, 1] = 5000, -5000
    reader = write(tmp_path, steps)
    track = reader.track("p1", ALWAYS, "b")
    assert 366 <= (track.times[-1] - track.times[0]) / DAY < 368
    assert len(track.times) < len(steps.times) / 2
    assert (track.actual.min(), track.actual.max()) == (-5000, 5000)
    for rows in (slice(-7 * 144, None), slice(19_700, 20_400)):
        times = steps.times[rows]
        found = reader.track("p1", (int(times[0]), int(times[-1])), "b")
        assert found.actual.tolist() == steps.actual[rows, 1].tolist()
        assert not found.thinned.any()
    assert reader.latest("p1", 720, None).times.tolist() == steps.times[-720:].tolist()


def test_over_its_budget_the_oldest_makes_way(tmp_path):
    model = SimpleNamespace(mapped=tuple(map(str, range(30))), interval=MODEL.interval)
    steps, room = made_up(365 * 144, sensors=30), 2 << 20
    track = write(tmp_path, steps, block=500, room=room, model=model).track("p1", ALWAYS, "0")
    assert track.times[-1] == steps.times[-1]
    assert 50 < (track.times[-1] - track.times[0]) / DAY < 120
    assert (tmp_path / "history.db").stat().st_size < room + (1 << 20)  # and the journal


def test_a_backlog_and_a_model_with_other_sensors_join_the_rest(tmp_path):
    steps = made_up(60)
    write(tmp_path, part(steps, np.r_[:20, 40:50, 20:40]), block=10)
    other = SimpleNamespace(mapped=("b", "c"), interval=MODEL.interval)
    reader = write(tmp_path, part(steps, slice(50, None)), model=other)
    expected = [*steps.actual[:50, 1], *steps.actual[50:, 0]]
    assert reader.track("p1", ALWAYS, "b").actual.tolist() == expected
    assert reader.readings("p1", ALWAYS, ("b",)).values[:, 0].tolist() == expected
    assert np.isnan(reader.track("p1", ALWAYS, "c").actual[:50]).all()


def test_a_damaged_file_is_named_and_left_alone_until_it_is_gone(tmp_path):
    (tmp_path / "history.db").write_bytes(damaged := b"not a database" * 100)
    writer, closed = HistoryWriter(tmp_path), [("p1", MODEL, made_up(5))]
    writer.write(closed, LATER, ROOM)
    assert "history.db: file is not a database" in writer.problem
    assert (tmp_path / "history.db").read_bytes() == damaged
    with pytest.raises(InputError, match="cannot be read"):
        HistoryReader(tmp_path).latest("p1", 5, None)

    (tmp_path / "history.db").unlink()
    writer.write(closed, LATER + 2 * MINUTE, ROOM)
    writer.close()
    assert writer.problem is None
    assert len(HistoryReader(tmp_path).latest("p1", 9, None).times) == 5


def test_a_fleet_of_several_widths_is_folded_a_little_at_each_write(tmp_path, monkeypatch):
    monkeypatch.setattr("somwatch.history.writer._JOURNAL_BYTES_A_SERIES", 2000)
    fleet = {f"p{n}": made_up(200, seed=n, sensors=2 + n % 3) for n in range(100)}
    models = {
        name: SimpleNamespace(mapped=tuple("abcd"[: steps.actual.shape[1]]), interval=MINUTE)
        for name, steps in fleet.items()
    }
    writer, folded = HistoryWriter(tmp_path), []
    for row in range(200):
        writer.write([(n, models[n], part(fleet[n], [row])) for n in fleet], LATER, ROOM)
        folded.append(sum(not writer.unfolded(name)[0].unfolded for name in fleet))
    writer.close()
    assert max(folded) <= 5 and sum(folded) > 2 * len(fleet)
    for name in ("p0", "p49", "p98"):
        track = HistoryReader(tmp_path).track(name, ALWAYS, "b")
        assert track.actual.tolist() == fleet[name].actual[:, 1].tolist()
