from pathlib import Path

import pytest

from somwatch.errors import InputError
from somwatch.settings.config import Config
from somwatch.settings.loader import load_config
from somwatch.text import MAX_BYTES


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "c.yaml")

    return load


def test_scalars_take_the_type_of_their_setting(load):
    config = load(
        "data:\n  ignore: [on, 007, 1:30, 1e3]\n  from: 2027-01-02 09:00:00\n  missing: -200\n"
        "  day_first: Yes\ntrain:\n  threshold: 1e-3\n  interval: 90\n  map: {shape: [4, 5]}\n"
    )
    assert config.data.ignore == ("on", "007", "1:30", "1e3")
    assert config.data.start == "2027-01-02 09:00:00"
    assert config.data.missing == ("-200",)
    assert config.data.day_first is True
    assert (config.train.threshold, config.train.interval) == (0.001, 90)
    assert config.train.map.shape == (4, 5)


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "data:\ntrain:\n  seed:\n"])
def test_what_is_empty_is_the_default(load, text):
    assert load(text) == Config()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_any_editor_may_have_saved_it(load, encoding):
    assert load("data:\r\n  ignore: [Température °C]\r\n", encoding).data.ignore == (
        "Température °C",
    )


def test_paths_are_relative_to_the_file(load, tmp_path):
    config = load("machines:\n  a: {model: m/a.somw}\n  b: {model: /m/b.somw}\n")
    assert config.model_for("a") == tmp_path / "m/a.somw"
    assert config.model_for("b") == Path("/m/b.somw")
    assert config.model_for("c") is None


def test_the_most_exact_entry_wins_and_a_flag_wins_over_all(load):
    config = load(
        "train: {seed: 1, running: {sensor: speed, above: 10}}\n"
        "machines:\n"
        "  p101: {train: {seed: 0}}\n"
        "  'p1*': &big {model: big.somw, train: {seed: 3, running: {above: 50}}}\n"
        "  '*': {model: any.somw, train: {seed: 2}}\n"
        "  q: {<<: *big, model: q.somw}\n"
    )
    seeds = {name: config.for_machine(name).train.seed for name in ["p101", "p102", "x", "q"]}
    assert seeds == {"p101": 0, "p102": 3, "x": 2, "q": 3}
    running = config.for_machine("p101").train.running
    assert (running.sensor, running.above) == ("speed", 50)
    assert [config.model_for(name).stem for name in ["p101", "x", "q"]] == ["big", "any", "q"]
    flagged = config.with_flags({"train": {"seed": 9}}).for_machine("p102").train
    assert (flagged.seed, flagged.running.above) == (9, 50)


BOMB = "a: &a0 [x, x]\n" + "".join(f"k{n}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train:\n  seed: 1\n  treshold: 2", 'line 3, train: unknown key "treshold". Did you mean'),
        ("train:\n  seed: 1\n  seed: 2", 'line 3, train: the key "seed" is also on line 2'),
        ("machines:\n  a:\n    data: {ignor: x}", "line 3, machines.a.data: unknown key"),
        ("machines:\n  a:\n    train: {running: {above: 1}}", 'machine "a": .*sensor'),
        ("train:\n  interval: 1:30", 'line 2, train.interval: "1:30" is not a duration'),
        ("train:\n  threshold: -1", '"-1" is not a number above 0'),
        ("train:\n  threshold: nan", '"nan" is not a number'),
        ("train:\n  seed: 1.5", '"1.5" is not a whole number'),
        ("train:\n  running: {above: 1}", 'line 2, train.running: the key "sensor" is missing'),
        ("data:\n  timezone: Mars/Base", '"Mars/Base" is not a time zone'),
        ("data:\n  decimal: x", "is not one of"),
        ("data:\n\tignore: x", "line 2: not valid YAML"),
        ("data:\n  sheet: !env HOME", "is not supported"),
        ("sources:\n  - kind: mqt", 'line 2, sources.kind: "mqt" is unknown. Did you mean "mqtt"'),
        ("- 1", "line 1: expected lines of `key: value`"),
        ("data: &a {<<: *a}", "aliases expanded"),
        pytest.param("a: " + "[" * 30 + "]" * 30, "may nest 20 deep", id="deep"),
        pytest.param(BOMB, "aliases expanded", id="bomb"),
        pytest.param("#" * (MAX_BYTES + 1), "over the 4 MB", id="large"),
    ],
)
def test_a_bad_config_gets_one_message(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


@pytest.mark.parametrize("name", ["train", "train-fleet", "train-prometheus"])
def test_the_sample_configs_load(name):
    assert load_config(Path(__file__).parents[2] / f"configs/{name}.yaml").data != Config().data


def test_lines_that_are_no_settings_are_named(load):
    with pytest.raises(InputError, match="line 3"):
        load("data:\n  sheet: a\n---\ndata:\n  sheet: b\n")
