"""Which files are recordings, and when each was made."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from somwatch.errors import InputError
from somwatch.settings.vibration import FeatureSettings
from somwatch.times import SECOND, parse_time

_CALENDAR_TIME = re.compile(
    r"(?<!\d)((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)"
    r"(?:[-_.T ]?(\d\d)[-_.:h]?(\d\d)(?:[-_.:m]?(\d\d)(?:\.(\d{1,6}))?)?(Z|\+\d\d:?\d\d)?)?(?!\d)"
)
_UNIX_TIME = re.compile(r"(?<!\d)(1\d{9})(\d{3})?(?!\d)")
_BARE_NUMBERS = re.compile(rb'[-+.,;"\s]*\d[-+.,;"\s\deE]*')
_CLUTTER = {".db", ".ini", ".json", ".md", ".pdf", ".png", ".somw", ".yaml", ".yml"}
_TABLES = {".gz", ".json", ".jsonl", ".ods", ".parquet", ".xls", ".xlsx"}


@dataclass(frozen=True)
class RecordingFile:
    path: Path
    start: int | None = None


def are_waveforms(paths: Sequence[Path], settings: FeatureSettings) -> bool:
    """Whether to read these as waveforms. The first file decides.

    WAV always is one, and so are bare numbers named by a time of day. Other text and .npy are
    when any feature setting is given, unless they are themselves a table of features.
    """
    first = next(filter(Path.is_file, _files_in(paths)), None)
    if first is None or first.suffix.lower() in _TABLES:
        return False
    stamp = _CALENDAR_TIME.search(first.name)
    is_stamped = bool(stamp and stamp[4])
    is_asked = settings != FeatureSettings()
    if first.suffix.lower() == ".wav":
        return True
    if first.suffix.lower() == ".npy" or not (is_asked or is_stamped):
        return is_asked or is_stamped
    with first.open("rb") as stream:
        line = stream.readline(4096)
    return b".crest_factor" not in line if is_asked else bool(_BARE_NUMBERS.fullmatch(line))


def find_recordings(paths: Sequence[Path], timezone: str | None) -> list[RecordingFile]:
    """In time order if their names give times; otherwise as given, and by name within a folder."""
    found = dict.fromkeys(_files_in(paths))
    files = [RecordingFile(path, time_in_name(path.name, timezone)) for path in found]
    if not files:
        raise InputError(f"{', '.join(map(str, paths))} holds no recordings.")
    undated = [file for file in files if file.start is None]
    if 0 < len(undated) < len(files):
        raise InputError(
            f"{undated[0].path} has no time in its name, but other recordings do. "
            "Move it away, or name it like 2027-01-02T09-30-00.wav."
        )
    return sorted(files, key=lambda file: file.start or 0)


def _files_in(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_dir():
            yield from _files_in(sorted(filter(_is_wanted, path.iterdir()), key=_natural_order))
        else:
            yield path


def _is_wanted(path: Path) -> bool:
    is_note = path.name.lower().startswith((".", "readme", "license"))
    return not is_note and path.suffix.lower() not in _CLUTTER


def _natural_order(path: Path) -> str:
    """Puts run2 before run10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name)


def time_in_name(name: str, timezone: str | None) -> int | None:
    """Read a time written year first, such as 2004.02.12.10.32.39, or in Unix seconds."""
    if unix := _UNIX_TIME.search(name):
        return int(unix[1]) * SECOND + int(unix[2] or 0) * 1000
    for stamp in _CALENDAR_TIME.finditer(name):
        spelled = "{}-{}-{}T{}:{}:{}.{}".format(*stamp.groups("00")) + (stamp[8] or "")
        with suppress(InputError):  # a serial number that only looks like a date
            return parse_time(spelled, timezone)
    return None
