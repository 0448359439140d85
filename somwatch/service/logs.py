"""Log messages go to stderr, one line each, as text or as JSON."""

import json
import logging

from aiohttp.http import HttpProcessingError

from somwatch.settings.service import ServeSettings
from somwatch.times import SECOND, format_time


class LineFormatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time, level = format_time(int(record.created) * SECOND), record.levelname.lower()
        message = record.getMessage()
        trace = None
        if parse_error := _find_parse_error(record.exc_info[1] if record.exc_info else None):
            # The exception's text quotes the raw request, which can contain credentials.
            message += f": malformed HTTP ({type(parse_error).__name__})"
        elif record.exc_info:
            trace = self.formatException(record.exc_info)
        if self._as_json:
            entry = {"time": time, "level": level, "logger": record.name, "message": message}
            return json.dumps(entry | ({"traceback": trace} if trace else {}))
        if not message.isprintable():  # what a sender wrote must not pass for a line of ours
            message = repr(message)[1:-1]
        return f"{time} {level:7} {message}" + (f"\n{trace}" if trace else "")


def _find_parse_error(error: BaseException | None) -> HttpProcessingError | None:
    """Return the HTTP parser's exception from the chain of `error`, if there is one."""
    visited = []
    while error is not None and error not in visited:
        if isinstance(error, HttpProcessingError):
            return error
        visited.append(error)
        error = error.__cause__ or error.__context__
    return None


class _Repeats(logging.Filter):
    """A library's message passes once a minute, since a client can make it come at any rate."""

    def __init__(self) -> None:
        super().__init__()
        self._passed: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        place = record.pathname, record.lineno
        if not record.name.startswith("somwatch"):
            if abs(record.created - self._passed.get(place, 0)) < 60:
                return False
            self._passed[place] = record.created
        return True


def configure_logging(settings: ServeSettings) -> None:
    handler = logging.StreamHandler()
    handler.addFilter(_Repeats())
    handler.setFormatter(LineFormatter(settings.log_format == "json"))
    # Libraries stay at warnings: their debug output can hold passwords.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("somwatch").setLevel(settings.log_level.upper())
