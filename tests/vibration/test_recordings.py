import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from somwatch.errors import InputError
from somwatch.settings.vibration import FeatureSettings
from somwatch.tables.waveforms import are_waveforms, decode_waveform, read_waveforms
from somwatch.tables.waveforms.files import time_in_name
from somwatch.times import SECOND, format_time, parse_time
from somwatch.vibration import redundant_features
from tests.support.waveforms import RATE, healthy, npy, wav

SAMPLES = healthy(0)[:2000].round(5)
AT_RATE = FeatureSettings(rate=RATE)
TRAINED = FeatureSettings(rate=RATE, channels=("x", "y"), snapshot=0.1)


def text(line="{1}\t{2}\n", header=""):
    return header + "".join(line.format(n / RATE, *row, n) for n, row in enumerate(SAMPLES))


def decode(body, settings=TRAINED):
    body = body.encode() if isinstance(body, str) else body
    return decode_waveform(body, settings, start=None, now=0)


def read(folder, files, settings=AT_RATE):
    for name, content in files.items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_waveforms([folder], settings)


FORMS = {
    "float wav": wav(SAMPLES),
    "24-bit wav": wav(SAMPLES, subtype="PCM_24"),
    "extensible wav": wav(SAMPLES, subtype="PCM_32", format="WAVEX"),
    "rf64": wav(SAMPLES, format="RF64"),
    "piped wav": b"RIFF\xff\xff\xff\xff" + wav(SAMPLES)[8:],
    "npy by channel": npy(np.ascontiguousarray(SAMPLES.T)),
    "npy in fortran order": npy(np.asfortranarray(SAMPLES)),
    "big-endian npy": npy(SAMPLES.astype(">f4")),
    "tabs": text(),
    "csv with crlf": text("{1},{2}\r\n"),
    "cr": text("{1},{2}\r"),
    "padded": text("  {1:9.5f} {2:9.5f}\n"),
    "quoted, with a bom": text('"{1}","{2}"\n', '\ufeff"x","y"\n'),
    "bom and no header": text(header="\ufeff"),
    "decimal comma": text("{1};{2};\n").replace(".", ","),
    "utf-16": text().encode("utf-16"),
    "title, units and blank lines": text(header="Rig 3\n\nx\ty\ng\tg\n") + "\n\n",
    "swapped columns": text("{2},{1}\n", "y,x\n"),
    "time column": text("{0:.6f},{1},{2}\n", "Time (s),x,y\n"),
    "unnamed time column": text("{0:.4f} {1} {2}\n"),
    "time and index among the channels": text("{3},{1},{0:.6f},{2}\n", "n,x,time,y\n"),
    "index column": text("{3},{1},{2}\n", ",x,y\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_recording_gives_the_same_features(form):
    expected = decode(npy(SAMPLES)).everything
    assert expected.values[0, 0] == pytest.approx(SAMPLES[:, 0].std())
    np.testing.assert_allclose(decode(FORMS[form]).everything.values, expected.values, rtol=1e-4)


BAD = {
    "is empty": b"",
    "is truncated: it has 9,000 of": wav(SAMPLES)[:9000],
    "is truncated: it has 8,000 of": wav(SAMPLES, format="RF64")[:8000],
    "is truncated: it has 7,000 of": npy(SAMPLES)[:7000],
    "has 0 samples": wav(SAMPLES[:0]),
    "has 1,000 samples, where snapshots have had 2,000": npy(SAMPLES[::2]),
    "has 4,000 samples or more, where snapshots have had 2,000": npy(SAMPLES.repeat(2, axis=0)),
    "sampled at 16000 Hz, where 20000 Hz": wav(SAMPLES, 16_000),
    "sampled at 10000 Hz, where 20000 Hz": text("{3}e-4,{1},{2}\n"),
    "the 2 channels x, y, but has 1": wav(SAMPLES[:, 0]),
    "the 2 channels x, y, but has z, x": text("{1},{2}\n", "z,x\n"),
    "line 2001: 1 values, where other lines have 2": text() + "0.01",
    'line 2002: "Bad" is not a number': text(header="x\ty\n") + "0.1\tBad\n",
    'line 1: "n/a" is not a number': text("{1},{2},{1}\n", "n/a,0.1,0.2\n"),
    'line 2001: "#DIV/0!" is not a number': text() + "#DIV/0!\t0.1\n",
    "one with a decimal comma": text("{1:.5f}\n").replace(".", ","),
    "is not a recording": '{"machine": "p101"}',
    "cannot be read as WAV": b"RIFF\x04\0\0\0AVI ",
    "damaged .npy": b"\x93NUMPY\x01\x00\x04\x00{{{{",
    "holds object": npy(np.array([None] * 100)),
    "holds float64 in the shape .2, 1000, 2.": npy(SAMPLES.reshape(2, -1, 2)),
    "the limit is 64": npy(np.zeros((100, 100))),
}


@pytest.mark.parametrize("message", BAD)
def test_a_bad_recording_is_refused_with_its_cause(message):
    with pytest.raises(InputError, match=message):
        decode(BAD[message])


@given(st.sampled_from(["float wav", "npy by channel", "time column"]), st.data())
def test_damage_gives_features_or_a_message(form, data):
    body = bytearray(FORMS[form].encode() if form == "time column" else FORMS[form])
    for place in data.draw(st.lists(st.integers(0, 130), min_size=1, max_size=3)):
        body[place] = data.draw(st.integers(0, 255))
    try:
        assert decode(bytes(body)).everything.values.shape == (1, 24)
    except InputError as error:
        assert str(error).startswith("The waveform")


def test_a_clipped_channel_is_missing_and_its_neighbour_is_not():
    extracted = decode(npy(SAMPLES.clip([-1, -0.06], [1, 0.06])))
    missing = dict(
        zip(extracted.everything.sensors, np.isnan(extracted.everything.values[0]), strict=True)
    )
    assert missing == {sensor: sensor.startswith("y.") for sensor in missing}
    assert 'channel "y" is clipped' in extracted.warnings[0]


def test_snapshots_become_rows_in_time_order(tmp_path):
    files = {"b_20270102_0900.npy": npy(SAMPLES), "a_20270102_0910.npy": npy(2 * SAMPLES)}
    extracted = read(tmp_path, files | {".DS_Store": "", "README.txt": "notes"})
    assert extracted.settings == FeatureSettings(rate=RATE, channels=("ch1", "ch2"), snapshot=0.1)
    readings = extracted.everything
    assert list(map(format_time, readings.times)) == [
        "2027-01-02T09:00:00Z",
        "2027-01-02T09:10:00Z",
    ]
    assert readings.values[1, 0] == pytest.approx(2 * readings.values[0, 0])


def test_a_series_of_five_second_snapshots_has_a_row_each(tmp_path):
    snapshot = wav(np.tile(healthy(0), (5, 1)))
    files = dict.fromkeys(["2027-01-02T09-00.wav", "2027-01-02T09-10.wav"], snapshot)
    assert len(read(tmp_path, files).everything) == 2


def test_recordings_without_times_are_steps_in_natural_order(tmp_path):
    readings = read(tmp_path, {f"run{n}.npy": npy(n * SAMPLES) for n in (1, 2, 10)}).everything
    assert not readings.timed
    assert readings.values[:, 0] / readings.values[0, 0] == pytest.approx([1, 2, 10])


@pytest.mark.parametrize("encode", [wav, npy, lambda samples: npy(samples.T.copy())])
def test_a_long_recording_is_cut_into_frames_across_blocks(tmp_path, encode):
    seconds = [healthy(seed) for seed in range(15)]
    samples = np.concatenate([*seconds, SAMPLES])
    readings = read(tmp_path, {"2027-01-02T09-00-00": encode(samples)}).everything
    assert list(readings.times - parse_time("2027-01-02 09:00")) == [n * SECOND for n in range(15)]
    rms = readings.select(["ch1.rms", "ch2.rms"]).values
    np.testing.assert_allclose(rms, np.std(seconds, axis=1), rtol=1e-5)


def test_long_text_keeps_its_samples_and_line_numbers_across_blocks(tmp_path):
    readings = read(tmp_path, {"long.txt": text() * 100}).everything
    np.testing.assert_allclose(readings.values[:, 0], [SAMPLES[:, 0].std()] * 10, rtol=1e-5)
    with pytest.raises(InputError, match="line 200001:"):
        read(tmp_path, {"long.txt": text() * 100 + "0.1"})


def test_memory_does_not_grow_with_the_recording(tmp_path):
    path = tmp_path / "long.npy"
    np.save(path, np.tile((healthy(0, 1) * 1e4).astype(np.int16), (1800, 1)))
    tracemalloc.start()
    rows = len(read_waveforms([path], AT_RATE).everything)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert rows == 1800
    assert peak < path.stat().st_size * 0.75


def test_a_body_without_a_time_ends_now():
    settings = FeatureSettings(rate=RATE, channels=("x", "y"), frame=0.05)
    assert list(decode(npy(SAMPLES), settings).everything.times) == [-50_000, 0]


@pytest.mark.parametrize(
    ("files", "settings", "message"),
    [
        ({}, AT_RATE, "holds no recordings"),
        ({"a.npy": npy(SAMPLES)}, FeatureSettings(), "a.npy does not state its sample rate"),
        (
            {"a.wav": wav(SAMPLES), "b.wav": wav(SAMPLES, 8000)},
            FeatureSettings(),
            "b.wav is sampled",
        ),
        ({"a.npy": npy(SAMPLES)}, FeatureSettings(rate=RATE, frame="1s"), "fewer than the 20,000"),
        ({"a.npy": npy(SAMPLES), "20270102.npy": npy(SAMPLES)}, AT_RATE, "a.npy has no time"),
        (dict.fromkeys(["a_20270102", "b_20270102"], npy(SAMPLES)), AT_RATE, "one machine at a"),
    ],
)
def test_a_folder_that_does_not_add_up_is_refused(tmp_path, files, settings, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, files, settings)


@pytest.mark.parametrize(
    ("name", "time"),
    [
        ("2004.02.12.10.32.39", "2004-02-12T09:32:39Z"),
        ("p101_2027-01-02T09-30-00Z.wav", "2027-01-02T09:30:00Z"),
        ("20270102T093000+0200.wav", "2027-01-02T07:30:00Z"),
        ("2027-01-02 09.30.00.25.npy", "2027-01-02T08:30:00.250000Z"),
        ("pump_1798882200.wav", "2027-01-02T09:30:00Z"),
        ("sn20991399_20270102.wav", "2027-01-01T23:00:00Z"),
        ("00000017.wav", None),
    ],
)
def test_a_time_is_read_from_a_name(name, time):
    assert time_in_name(name, "Europe/Oslo") == (time and parse_time(time))


@pytest.mark.parametrize(
    ("name", "content", "settings", "expected"),
    [
        ("a.WAV", "", FeatureSettings(), True),
        ("2004.02.12.10.32.39", "0.1\t0.2\n", FeatureSettings(), True),
        ("2004.02.12.10.32.39.csv", "time,flow\n", FeatureSettings(), False),
        ("a.dat", "0.1\t0.2\n", FeatureSettings(), False),
        ("a.dat", "0.1\t0.2\n", AT_RATE, True),
        ("a.npy", "", FeatureSettings(), False),
        ("a.npy", "", AT_RATE, True),
        ("a.csv", "time,ch1.rms,ch1.peak,ch1.crest_factor\n", AT_RATE, False),
    ],
)
def test_waveforms_are_told_from_tables(tmp_path, name, content, settings, expected):
    (tmp_path / name).write_text(content)
    assert are_waveforms([tmp_path], settings) is expected


def test_a_model_is_given_no_feature_that_follows_from_others():
    extracted = decode(npy(SAMPLES))
    left_out = set(extracted.everything.sensors) - set(extracted.readings.sensors)
    names = ("rms", "peak", "crest_factor", "envelope_rms")
    assert left_out == {f"{channel}.{name}" for channel in "xy" for name in names}
    assert not redundant_features(["motor.rms", "motor.peak"])
