import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from benchmarks import vibration as script
from somwatch.errors import InputError
from somwatch.settings.vibration import BearingSettings, FeatureSettings
from somwatch.vibration import diagnose
from somwatch.vibration.bearing import defect_frequencies
from somwatch.vibration.faults import find_faults
from somwatch.vibration.features import Extractor
from tests.support.waveforms import BEARING, DEFECT_HZ, RATE, RPM, SECONDS, healthy, impacts, tone

NOISE = healthy(0)[:, 0]


def measure(samples, rate=RATE, **settings):
    settings = FeatureSettings(**{"rpm": RPM, "bearing": BEARING} | settings)
    extract = Extractor(settings, rate, len(samples))
    return dict(zip(extract.units, extract(samples[None])[0], strict=True))


def test_a_tone_gives_the_textbook_values():
    features = measure(5 + tone(200, 2))
    assert features["rms"] == approx(2**0.5, rel=1e-5)
    assert features["peak"] == approx(2)
    assert features["crest_factor"] == approx(2**0.5, rel=1e-5)
    assert features["kurtosis"] == approx(1.5, rel=1e-5)
    # 2 g / (2 pi 200 Hz) is 15.608 mm/s at the peak.
    assert features["velocity_rms"] == approx(11.036, rel=1e-3)
    bands = {name: value for name, value in features.items() if name.startswith("band")}
    assert bands == approx(dict.fromkeys(bands, 0) | {"band_100_300hz": 2**0.5}, abs=1e-5)


def test_velocity_leaves_out_what_is_below_10_or_above_1000_hz():
    assert measure(tone(4.3) + tone(1100.5))["velocity_rms"] < 0.2
    assert measure(tone(20))["velocity_rms"] == approx(55.18, rel=2e-3)


def test_an_impulse_train_gives_the_hand_worked_values():
    features = measure((np.arange(RATE) % 100 == 0) * 1.0)
    variance = 0.01 * 0.99
    assert features["rms"] == approx(variance**0.5)
    assert features["crest_factor"] == approx(99**0.5)
    assert features["kurtosis"] == approx((1 - 3 * variance) / variance, rel=1e-5)


@pytest.mark.parametrize("speed", [30, 29.5, 30.7])
def test_orders_are_amplitudes_wherever_they_fall_between_bins(speed):
    features = measure(tone(speed, 0.5) + tone(2 * speed, 0.2))
    assert [features[f"order_{n}"] for n in (1, 2, 3)] == approx([0.5, 0.2, 0], abs=0.006)


def test_defect_frequencies_match_hand_worked_and_published_ones():
    assert defect_frequencies(BEARING, RPM) == approx(DEFECT_HZ)
    # Case Western Reserve's multiples of the shaft speed for the SKF 6205.
    assert defect_frequencies(BearingSettings(9, 0.3126, 1.537), 60) == approx(
        {"outer_race": 3.5848, "inner_race": 5.4152, "ball": 4.7135, "cage": 0.39828}, rel=2e-4
    )
    tapered = BearingSettings(10, 1, 5, contact_angle=60)
    assert defect_frequencies(tapered, 60)["outer_race"] == approx(4.5)


@pytest.mark.parametrize("defect", DEFECT_HZ)
@pytest.mark.parametrize("slip", [0.975, 1, 1.02])
def test_a_modulated_carrier_shows_its_depth_at_that_defect_alone(defect, slip):
    features = measure(tone(4000, 2) * (1 + tone(slip * DEFECT_HZ[defect], 0.25)))
    assert {name: features[name] for name in DEFECT_HZ} == approx(
        dict.fromkeys(DEFECT_HZ, 0) | {defect: 0.5}, abs=0.006
    )
    assert features["envelope_rms"] == approx(np.hypot(2, 0.5 / 2**0.5), rel=0.005)
    assert features["envelope_modulation"] == approx(0.25 / 2**0.5, rel=0.01)


def test_ringing_impacts_give_the_first_harmonic_of_their_decay():
    harmonic = 2 * 120 * 0.001 / np.hypot(1, 2 * np.pi * 120 * 0.001)
    assert measure(impacts(120))["outer_race"] == approx(harmonic, rel=0.03)
    assert measure(impacts(120 * 1.08))["outer_race"] < harmonic / 50


def test_features_agree_with_a_plain_scipy_script():
    samples = NOISE + sum(impacts(hz, 0.5) for hz in script.DEFECTS.values())
    ours = measure(samples, rpm=script.RPM, bearing=script.BEARING)
    assert list(ours.values()) == approx(script.scipy_features(samples), rel=0.04)


@given(st.floats(-9, 9), st.floats(-1e4, 1e4))
def test_gain_scales_the_levels_and_an_offset_changes_nothing(exponent, offset):
    gain, plain = 10**exponent, measure(NOISE)
    ratios = {"crest_factor", "kurtosis", "envelope_modulation"}
    expected = {name: value * (1 if name in ratios else gain) for name, value in plain.items()}
    assert measure(gain * (NOISE + offset)) == approx(expected, rel=1e-3, abs=0)
    assert measure(NOISE, scale=gain) == approx(expected, rel=1e-3, abs=0)


def test_mel_bands_share_out_the_power_of_a_tone():
    features = measure(tone(1000, 0.1), kind="sound", rpm=None, bearing=None)
    levels = {name: value for name, value in features.items() if name.startswith("mel")}
    assert len(levels) == 16
    assert sum(10 ** (level / 10) for level in levels.values()) == approx(0.1**2 / 2, rel=1e-3)
    assert abs(int(max(levels, key=levels.get).split("_")[1][:-2]) - 1000) < 150


def test_lines_too_slow_for_the_frame_are_left_out():
    extract = Extractor(FeatureSettings(rpm=300, bearing=BEARING), RATE, RATE)
    assert extract.unresolved == ["cage"]
    assert "cage" not in extract.units


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rate": 20}, "that --rate is in Hz"),
        ({"rate": 1000}, "inner_race lies at 180 Hz"),
        ({"rpm": None}, "Pass --rpm"),
        ({"envelope_band": (2000, 12_000)}, "ends above 10000 Hz"),
        ({"envelope_band": (5000, 3000)}, "too narrow"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        measure(NOISE, **settings)


@pytest.mark.parametrize(
    ("samples", "fault"),
    [
        (NOISE, None),
        (np.round(NOISE * 40), None),
        (tone(1000), None),
        (tone(2500), None),
        (tone(5000), None),
        (np.round(tone(10, 300)), None),
        (np.sin(np.float32(2 * np.pi * 1000) * SECONDS.astype(np.float32)), None),
        ((np.arange(RATE) % 100 == 0) * 1.0, None),
        (impacts(100), None),
        (NOISE.clip(-0.13, 0.13), "clipped"),
        (NOISE.clip(None, 0.1), "clipped"),
        (np.round(NOISE * 1000).clip(-100, 100), "clipped"),
        (tone(100).clip(-0.8, 0.8), "clipped"),
        (tone(1000, 3).clip(-1, 1), "clipped"),
        (np.full(RATE, 0.3), "flat"),
        (np.append(NOISE, np.nan), "not all numbers"),
        (np.append(NOISE, np.inf), "not all numbers"),
    ],
)
def test_faults_are_told_from_honest_signals(samples, fault):
    assert find_faults(samples[None]).get(0) == fault


@pytest.mark.parametrize(
    ("cause", "words"),
    [
        (("ch1.outer_race", 0.024, 0.004), "bearing 1, outer-race frequency, 6 times its normal"),
        (("de.x.order_2", 0.25, 0.1), "de.x, 2x shaft speed, 2.5 times its normal"),
        (("ch2.band_10_100hz", 0.7, 1), "channel 2, 10 to 100 Hz band, 30% below its normal"),
        (("mic.mel_996hz_db", -40, -46), "mic, sound near 996 Hz, 6.0 dB above its normal"),
        (("ch1.rms", 0.5, 0), "channel 1, RMS, 0.5 where 0 is normal"),
        (("p101.flow", 2, 1), None),
        (("rms", 2, 1), None),
    ],
)
def test_a_cause_reads_like_a_diagnosis(cause, words):
    assert diagnose(*cause) == words


@pytest.mark.parametrize("kind", ["vibration", "sound"])
def test_every_feature_has_a_diagnosis(kind):
    assert all(diagnose(f"ch1.{feature}", 2, 1) for feature in measure(NOISE, kind=kind))
