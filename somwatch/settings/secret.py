"""Passwords and tokens. A config holds only where to find one, so printing it leaks nothing."""

import os
import re
from pathlib import Path

from somwatch.errors import InputError
from somwatch.settings.base import Settings
from somwatch.text import read_text


class Secret(Settings, frozen=True):
    file: Path | None = None
    """A file that holds the secret."""
    env: str | None = None
    """An environment variable that holds the secret."""

    def __post_init__(self) -> None:
        if (self.file is None) == (self.env is None):
            raise InputError("Give a secret as either {file: PATH} or {env: NAME}.")

    def reveal(self) -> str:
        text = read_text(self.file) if self.file else os.environ.get(str(self.env), "")
        if not text.strip():
            raise InputError(f"{self._describe_origin()} holds no secret. Put one there.")
        return text.strip()

    def reveal_token(self) -> str:
        """Validate the secret as an HTTP header value: a client library's error would quote it."""
        if not re.fullmatch("[ -~]+", token := self.reveal()):
            raise InputError(f"{self._describe_origin()} must hold one line: the token.")
        return token

    def _describe_origin(self) -> str:
        return str(self.file or f"The environment variable {self.env}")
