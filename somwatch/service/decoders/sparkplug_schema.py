"""The parts of Sparkplug B's protobuf schema that we read. The parser skips all others."""

import zlib
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from somwatch.errors import InputError

_COMPRESSED = b"SPBV1.0_COMPRESSED"
_MOST_UNPACKED_MEGABYTES = 16

# Each field as its number, then its type: a scalar's or a message's name, in a list if repeated.
_MESSAGES: dict[str, dict[str, tuple[int, str | list[str]]]] = {
    "Payload": {
        "timestamp": (1, "uint64"),
        "metrics": (2, ["Metric"]),
        "seq": (3, "uint64"),
        "uuid": (4, "bytes"),
        "body": (5, "bytes"),
    },
    "Metric": {
        "name": (1, "bytes"),
        "alias": (2, "uint64"),
        "timestamp": (3, "uint64"),
        "datatype": (4, "uint32"),
        "is_historical": (5, "bool"),
        "is_null": (7, "bool"),
        "properties": (9, "PropertySet"),
        "int_value": (10, "uint32"),
        "long_value": (11, "uint64"),
        "float_value": (12, "float"),
        "double_value": (13, "double"),
        "boolean_value": (14, "bool"),
        "template_value": (18, "Template"),
    },
    "Template": {"metrics": (2, ["Metric"]), "is_definition": (5, "bool")},
    "PropertySet": {"keys": (1, ["bytes"]), "values": (2, ["PropertyValue"])},
    "PropertyValue": {"int_value": (3, "uint32"), "long_value": (4, "uint64")},
}


def _build_payload() -> Any:
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug.proto", syntax="proto2")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        if name == "Metric":
            message.oneof_decl.add(name="value")
        for key, (number, kind) in fields.items():
            field = message.field.add(name=key, number=number, label=kinds.LABEL_OPTIONAL)
            if isinstance(kind, list):
                field.label, kind = kinds.LABEL_REPEATED, kind[0]
            if kind in _MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
            if name == "Metric" and key.endswith("_value"):
                field.oneof_index = 0
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


Payload = _build_payload()


def read_payload(content: bytes) -> tuple[Any, int]:
    """A payload, unpacked if it is compressed, and its size."""
    try:
        payload = Payload.FromString(content)
        if payload.uuid != _COMPRESSED:
            return payload, len(content)
        # Its header says whether it is DEFLATE or GZIP, so the `algorithm` metric is not needed.
        unpacker = zlib.decompressobj(32 + zlib.MAX_WBITS)
        content = unpacker.decompress(payload.body, _MOST_UNPACKED_MEGABYTES << 20)
        if not unpacker.eof:
            raise InputError(f"is cut short, or unpacks to over {_MOST_UNPACKED_MEGABYTES} MB")
        unpacked = Payload.FromString(content)
    except DecodeError:
        raise InputError("is not Sparkplug B") from None
    except zlib.error:
        raise InputError("is compressed by neither DEFLATE nor GZIP") from None
    if payload.HasField("seq") and not unpacked.HasField("seq"):
        unpacked.seq = payload.seq
    return unpacked, len(content)
