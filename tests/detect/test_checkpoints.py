import msgspec
import numpy as np
import pytest

from somwatch.detect import Detector
from somwatch.detect.checkpoint import FORMAT, Checkpoint, decode_checkpoint, encode_checkpoint
from somwatch.errors import InputError
from tests.support.plant import feed, healthy


def test_arrays_and_sensors_are_restored_by_name_and_the_rest_is_new(model):
    sensors = "s3", "removed", "s1"
    arrays = {"removed.array": np.ones(3), "alignment.held": np.array([30.0, 99.0, 10.0])}
    saved = encode_checkpoint(Checkpoint(FORMAT, "other", sensors, sensors, arrays, []))
    restored = decode_checkpoint(Detector(model, saved).checkpoint()).arrays
    expected = decode_checkpoint(Detector(model).checkpoint()).arrays
    expected["alignment.held"][[1, 3]] = 10, 30
    np.testing.assert_equal(restored, expected)


def test_checkpoint_grows_only_with_open_steps(model):
    detector, readings = Detector(model), healthy(20)
    feed(detector, readings.rows(slice(19)))
    closed_size = len(detector.checkpoint())
    readings.values[19, 0] = np.nan
    feed(detector, readings.rows(slice(19, 20)))
    assert len(detector.checkpoint()) - closed_size == 2 * 8 * len(model.sensors)


def test_damaged_or_newer_checkpoint_is_refused(model):
    whole = Detector(model).checkpoint()
    fields = msgspec.msgpack.decode(whole)
    fields[4]["alignment.held"][2] = b"short"
    earlier_format = [2, "other", model.sensors, bytes(80), b"not a layout"]
    for content in (whole[:-9], *map(msgspec.msgpack.encode, (fields, earlier_format))):
        with pytest.raises(InputError, match="damaged"):
            Detector(model, content)
    with pytest.raises(InputError, match="newer somwatch"):
        Detector(model, msgspec.msgpack.encode([FORMAT + 1, {"layout": "unknown"}]))
