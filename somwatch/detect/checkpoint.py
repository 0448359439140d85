"""The stored form of a detector's state: named arrays, whose columns are named too.

State is restored by these names, so it carries over to another model and to a later version. A new
array needs no migration. To rename one, or to change its meaning, raise FORMAT.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from somwatch.detect.alarms import OpenAlarm
from somwatch.detect.checkpoint_migration import read_earlier_format
from somwatch.errors import InputError

FORMAT = 3
type Arrays = dict[str, NDArray[Any]]


class _Version(msgspec.Struct, array_like=True):
    format: int


class Checkpoint(_Version, array_like=True):
    model_id: str
    sensors: tuple[str, ...]
    """The mapped sensors, and then the constant ones."""
    directions: tuple[str, ...]
    """The mapped sensors, and then their groups."""
    arrays: dict[str, np.ndarray]
    alarms: list[OpenAlarm]


def _encode_array(array: Any) -> tuple[str, tuple[int, ...], bytes]:
    return array.dtype.str, array.shape, array.tobytes()


def _decode_array(_: Any, stored: Any) -> NDArray[Any]:
    dtype, shape, content = stored
    return np.frombuffer(content, dtype).reshape(shape).copy()


_ENCODER = msgspec.msgpack.Encoder(enc_hook=_encode_array)
_DECODER = msgspec.msgpack.Decoder(Checkpoint, dec_hook=_decode_array)


def encode_checkpoint(checkpoint: Checkpoint) -> bytes:
    return _ENCODER.encode(checkpoint)


def decode_checkpoint(content: bytes) -> Checkpoint:
    try:
        version = msgspec.msgpack.decode(content, type=_Version).format
        if version == FORMAT:
            return _DECODER.decode(content)
        if version < FORMAT:
            model_id, sensors, arrays, alarms = read_earlier_format(content)
            return Checkpoint(FORMAT, model_id, sensors, sensors, arrays, alarms)
    except (msgspec.DecodeError, ValueError) as error:
        raise InputError(f"The saved detector state is damaged: {error}.") from error
    raise InputError("The saved detector state is from a newer somwatch. Upgrade this one.")


def copy_columns(
    source: NDArray[Any], source_names: Sequence[str], target: NDArray[Any], names: Sequence[str]
) -> None:
    """Copy along the last axis by name. Other axes are cut to the shorter length."""
    rows: Any = tuple(map(slice, map(min, source.shape[:-1], target.shape[:-1], strict=True)))
    source_names, names = source_names[: source.shape[-1]], names[: target.shape[-1]]
    if source_names == names:
        target[rows] = source[rows]
        return
    source_indices: Mapping[str, int] = {name: index for index, name in enumerate(source_names)}
    indices = [index for index, name in enumerate(names) if name in source_indices]
    target[(*rows, indices)] = source[(*rows, [source_indices[names[index]] for index in indices])]
