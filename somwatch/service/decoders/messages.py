"""Messages from a broker: the address (a topic or key) gives names, and the format a decoder."""

import logging
from collections.abc import Callable, Iterable
from functools import partial

from somwatch.service.batch import Batch
from somwatch.service.decoders.bare_value import decode_value
from somwatch.service.decoders.json_rows import decode_json
from somwatch.service.decoders.line_protocol import LineProtocol
from somwatch.service.decoders.memo import Memo
from somwatch.settings.sources import KafkaSettings, LineProtocolSettings, MqttSettings, format_of
from somwatch.settings.templates import Pattern, Template, TopicPattern

LARGEST_MESSAGE = 16 << 20

_Decode = Callable[[bytes, Batch, int], None]

log = logging.getLogger(__name__)


class MessageDecoder:
    def __init__(
        self, settings: MqttSettings | KafkaSettings, pattern: Pattern | TopicPattern | None
    ) -> None:
        self._settings, self._pattern = settings, pattern
        self._format = format_of(settings, pattern.fields if pattern else ())
        self._machine = Template(settings.machine or "{machine}")
        self._sensor = Template(settings.sensor or "{sensor}")
        self._lines = LineProtocol(
            LineProtocolSettings(self._machine.text, settings.sensor or "{field}")
        )
        self._decoders = Memo(self._decoder_for)

    def decode(self, address: str, payload: bytes, batch: Batch, now: int) -> None:
        if len(payload) > LARGEST_MESSAGE:
            batch.reject("too_large", f"{address}: the message is over 16 MB. Split it.")
            return
        told = len(batch.errors)
        try:
            self._decoders[address](payload, batch, now)
        except Exception:  # The broker would send it again for ever, and nothing after it.
            log.exception("A message could not be decoded")
            batch.reject("internal_error", "The message could not be decoded.")
        if address and len(batch.errors) > told:
            batch.errors[told:] = [f"{address[:100]}: {error}" for error in batch.errors[told:]]

    def decode_together(self, payloads: Iterable[bytes], batch: Batch, now: int) -> bool:
        """The quick way, for faultless JSON rows that name their own machines and times.

        False if they were anything else, in which case the batch is spoilt.
        """
        if self._pattern or self._format != "json":
            return False
        self.decode("", b"\n".join(payloads), batch, now)
        return not (batch.stamped or batch.errors)

    def _decoder_for(self, address: str) -> _Decode:
        pattern = self._pattern
        fields: dict[str, str] | None = {}
        if pattern and (fields := pattern.match(address)) is None:
            problem = f'the topic or key does not fit "{pattern.text}".'
            return lambda payload, batch, now: batch.reject("unmapped", problem)
        fields = fields or {}
        if self._format == "influx":
            precision, known = self._settings.precision, tuple(fields.items())
            return partial(self._lines.decode, precision=precision, known=known)
        named = self._settings.machine or "machine" in fields
        machine = self._machine.fill(fields) if named else None
        if self._format == "value" and machine:
            return partial(decode_value, machine=machine, sensor=self._sensor.fill(fields))
        return partial(decode_json, machine=machine)
