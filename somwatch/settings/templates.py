"""Names with `{placeholders}`: a pattern takes a tag apart, and a template builds a name."""

import re
from collections.abc import Iterable, Mapping

from somwatch.errors import InputError, suggest

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


class Template:
    """Text such as `{site}-{unit}`. All but the placeholders is literal."""

    def __init__(self, text: str) -> None:
        parts = _PLACEHOLDER.split(text)
        self.text, self.literals, self.fields = text, parts[::2], parts[1::2]
        if not text or any("{" in part or "}" in part for part in self.literals):
            raise InputError(f'"{text}" is not a template. Write it like plant/{{machine}}.')

    def fill(self, fields: Mapping[str, str]) -> str:
        """Raises KeyError for a field that is absent."""
        return _PLACEHOLDER.sub(lambda found: fields[found[1]], self.text)

    def require(self, available: Iterable[str]) -> None:
        names = list(available)
        for field in self.fields:
            if field not in names:
                remedy = suggest(field, names) if names else "Add it to `topic` or `key`."
                raise InputError(f'Nothing gives the {{{field}}} in "{self.text}". {remedy}')


class Pattern(Template):
    """A template read backwards. Each placeholder ends where the text after it first appears."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        if not all(self.literals[1:-1]):
            raise InputError(f'Two placeholders touch in "{text}". Put a separator between them.')
        if len(set(self.fields)) < len(self.fields):
            raise InputError(f'A placeholder comes twice in "{text}". Rename one.')

    def match(self, tag: str) -> dict[str, str] | None:
        if not self.fields:
            return {} if tag == self.text else None
        head, *separators, tail = self.literals
        if not (tag.startswith(head) and tag.endswith(tail, len(head))):
            return None
        rest, values = tag[len(head) : len(tag) - len(tail)], []
        for separator in separators:
            value, _, rest = rest.partition(separator)
            values.append(value)
        values.append(rest)
        return dict(zip(self.fields, values, strict=True)) if all(values) else None


class TopicPattern:
    """An MQTT topic filter whose levels may also be patterns, such as `+/pump-{unit}/#`."""

    def __init__(self, text: str) -> None:
        levels = text.split("/")
        if text.startswith("$share/"):
            raise InputError("A shared subscription would split a machine's readings. Drop $share.")
        if "#" in levels[:-1] or any(len(level) > 1 and {*level} & {*"+#"} for level in levels):
            raise InputError(f'In "{text}", + must be a whole level, and # the whole last one.')
        self.text, self.fields = text, Pattern(text).fields
        self.filter = "/".join("+" if "{" in level else level for level in levels)
        self._open_ended = levels[-1] == "#"
        self._levels = [
            None if level == "+" else Pattern(level + "/") for level in levels if level != "#"
        ]

    def match(self, topic: str) -> dict[str, str] | None:
        levels = topic.split("/")
        spare = len(levels) - len(self._levels)
        if spare < 0 or (spare and not self._open_ended):
            return None
        fields: dict[str, str] = {}
        for pattern, level in zip(self._levels, levels, strict=False):
            if (found := pattern.match(level + "/") if pattern else {}) is None:
                return None
            fields |= found
        return fields
