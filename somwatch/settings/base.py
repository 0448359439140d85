"""What all settings have in common."""

import msgspec

Duration = str | float
"""`30s`, `5m`, `1h30m` or a number of seconds; `times.parse_duration` reads it."""


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A section of the config. The docstring under a field is its entry in the reference."""
