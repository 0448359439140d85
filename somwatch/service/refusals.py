"""Why the daemon turns a request away, beyond its being bad input."""


class Refused(Exception):
    """Ends a request with this status, and `{"error": message}` as the reply."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Unavailable(Exception):
    """The daemon cannot take this now. The sender should try again."""
