"""Reading a config file strictly.

Each YAML scalar is read as the type of the setting it is given for, not as YAML would guess it.
So `1e-3` is a number, while `on`, `1:30`, `007` and `2027-01-02` stay text where text is wanted.
"""

import operator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import yaml
from msgspec import inspect

from somwatch.errors import InputError, suggest
from somwatch.settings.config import Config, convert
from somwatch.text import read_text
from somwatch.times import parse_duration

MAX_DEPTH = 20
MAX_VALUES = 500_000

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_BOUNDS = {"gt": "above", "ge": "from", "lt": "below", "le": "up to"}
_Entries = dict[str, tuple[yaml.Node, yaml.Node]]


def load_config(path: Path) -> Config:
    text = read_text(path).replace("\xa0", " ")  # pasted from a web page
    try:
        _check_size(text, path)
        root = yaml.compose(text, _Loader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise InputError(
            f"{path}{f', line {mark.line + 1}' if mark else ''}: not valid YAML: "
            f"{getattr(error, 'problem', 'it holds control characters')}. "
            "Indent with spaces, and put 'single quotes' around text that holds * : # or \\."
        ) from None
    if root is None:
        return Config()
    config = cast(Config, _Place(path, root).read(inspect.type_info(Config)))
    for name, entry in config.machines.items():
        try:
            if entry.data or entry.train:
                config.for_machine(name)
        except InputError as error:
            raise InputError(f'{path}, machine "{name}": {error}') from None
    return config


def _check_size(text: str, path: Path) -> None:
    """Refuse deep nesting, and aliases that multiply, before anything recurses into them."""
    count = 0
    sizes: dict[str | None, int] = {}
    nesting: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            nesting.append((event.anchor, count))
            sizes[event.anchor] = MAX_VALUES  # an alias inside its own anchor never ends
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = nesting.pop()
            sizes[anchor] = count - before
        count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(nesting) > MAX_DEPTH or count > MAX_VALUES:
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise InputError(
                f"{path}, line {line}: a config may nest {MAX_DEPTH} deep "
                f"and hold {MAX_VALUES:,} values, with its aliases expanded."
            )


@dataclass(frozen=True)
class _Place:
    """A node of the file, and the keys that lead to it."""

    path: Path
    node: yaml.Node
    keys: tuple[str, ...] = ()
    overriding: bool = False
    """Within a machine's overrides, sections stay plain mappings and may be incomplete."""

    def read(self, kind: inspect.Type) -> Any:
        match kind:
            case inspect.Metadata(extra={"overrides": section}):
                return replace(self, overriding=True).read(inspect.type_info(section))
            case inspect.UnionType():
                return self._union(kind)
            case inspect.StructType():
                return self._struct(kind)
            case inspect.DictType():
                entries = self._entries().items()
                return {
                    key: self._at(node, key).read(kind.value_type) for key, (_, node) in entries
                }
            case inspect.CollectionType():
                return tuple(item.read(kind.item_type) for item in self._items())
            case inspect.TupleType():
                if len(items := self._items()) != len(kind.item_types):
                    raise self._error(
                        f"give a list of {len(kind.item_types)} values in [brackets]."
                    )
                return tuple(map(_Place.read, items, kind.item_types, strict=True))
        text = self._text()
        try:
            return _scalar(text, kind, self.path.parent)
        except ValueError, KeyError, RuntimeError:
            raise self._error(f'"{text}" is not {_described(kind)}.') from None

    def _union(self, union: inspect.UnionType) -> Any:
        if self._is_empty() and union.includes_none:
            return None
        kinds = [kind for kind in union.types if not isinstance(kind, inspect.NoneType)]
        if len(kinds) == 1:
            return self.read(kinds[0])
        shaped = [kind for kind in kinds if isinstance(self.node, _node_for(kind))] or kinds
        tagged = {str(k.tag): k for k in shaped if isinstance(k, inspect.StructType) and k.tag}
        if tagged:
            return self.read(self._by_tag(tagged))
        if not isinstance(self.node, yaml.ScalarNode):
            return self.read(shaped[0])
        if kinds == [inspect.StrType(), inspect.FloatType()]:  # a Duration
            try:
                parse_duration(self.node.value)
            except InputError as error:
                raise self._error(str(error)) from None
        for kind in sorted(shaped, key=lambda kind: isinstance(kind, inspect.StrType)):
            with suppress(InputError):
                return self.read(kind)
        raise self._error(f'"{self.node.value}" is not {" or ".join(map(_described, shaped))}.')

    def _by_tag(self, tagged: dict[str, inspect.StructType]) -> inspect.StructType:
        key = str(next(iter(tagged.values())).tag_field)
        if not (entry := self._entries().get(key)):
            raise self._error(f'the key "{key}" is missing. {suggest("", tagged)}')
        place = self._at(entry[1], key)
        if (tag := place._text()) not in tagged:
            raise place._error(f'"{tag}" is unknown. {suggest(tag, tagged)}')
        return tagged[tag]

    def _struct(self, kind: inspect.StructType) -> Any:
        fields = {field.encode_name: field for field in kind.fields}
        values = {}
        for key, (key_node, node) in self._entries().items():
            place = self._at(node, key)
            if key == kind.tag_field:
                values[key] = place._text()
            elif key not in fields:
                raise self._at(key_node)._error(f'unknown key "{key}". {suggest(key, fields)}')
            elif self.overriding or not place._is_empty():
                values[key] = place.read(fields[key].type)
        if self.overriding:
            return values
        for key in (key for key, field in fields.items() if field.required and key not in values):
            raise self._error(f'the key "{key}" is missing.')
        try:
            return convert(values, kind.cls)
        except InputError as error:
            raise self._error(str(error)) from None

    def _text(self) -> str:
        if not isinstance(self.node, yaml.ScalarNode):
            raise self._error(
                "give one value here. Put 'quotes' around text that starts with { or [."
            )
        if not self.node.tag.startswith("tag:yaml.org,2002:") or "python/" in self.node.tag:
            raise self._error(
                f"the tag {self.node.tag} is not supported. Put 'quotes' around text."
            )
        return str(self.node.value)

    def _entries(self) -> _Entries:
        if self._is_empty():
            return {}
        if not isinstance(self.node, yaml.MappingNode):
            raise self._error("expected lines of `key: value` here, with a space after the colon.")
        inherited: _Entries = {}
        own: _Entries = {}
        for key_node, node in self.node.value:
            place = self._at(key_node)
            if key_node.tag.endswith(":merge"):
                for item in self._at(node)._items():
                    inherited = item._entries() | inherited
            elif (key := place._text()) in own:
                first = own[key][0].start_mark.line + 1
                raise place._error(f'the key "{key}" is also on line {first}. Keep one of them.')
            else:
                own[key] = (key_node, node)
        return inherited | own

    def _items(self) -> list[_Place]:
        if isinstance(self.node, yaml.SequenceNode):
            return [self._at(node) for node in self.node.value]
        return [] if self._is_empty() else [self]

    def _is_empty(self) -> bool:
        return self.node.tag.endswith(":null")

    def _at(self, node: yaml.Node, *key: str) -> _Place:
        return _Place(self.path, node, self.keys + key, self.overriding)

    def _error(self, problem: str) -> InputError:
        key = f", {'.'.join(self.keys)}" if self.keys else ""
        return InputError(f"{self.path}, line {self.node.start_mark.line + 1}{key}: {problem}")


def _node_for(kind: inspect.Type) -> type[yaml.Node]:
    if isinstance(kind, inspect.StructType | inspect.DictType):
        return yaml.MappingNode
    if isinstance(kind, inspect.CollectionType | inspect.TupleType):
        return yaml.SequenceNode
    return yaml.ScalarNode


def _scalar(text: str, kind: inspect.Type, folder: Path) -> Any:
    match kind:
        case inspect.BoolType():
            return _TRUTH[text.lower()]
        case inspect.IntType() | inspect.FloatType():
            return _number(text, kind)
        case inspect.LiteralType():
            return {str(value): value for value in kind.values}[text]
        case inspect.CustomType(cls=cls) if cls is Path:
            if not text or "\0" in text:
                raise ValueError
            return folder / Path(text).expanduser()
    return text


def _number(text: str, kind: inspect.IntType | inspect.FloatType) -> float:
    value = float(text)
    if isinstance(kind, inspect.IntType) and value.is_integer():
        value = int(text) if text.isdecimal() else int(value)
    elif isinstance(kind, inspect.IntType) or value - value != 0:
        raise ValueError
    if not all(getattr(operator, test)(value, bound) for test, bound in _bounds(kind)):
        raise ValueError
    return value


def _bounds(kind: inspect.Type) -> list[tuple[str, float]]:
    return [(test, bound) for test in _BOUNDS if (bound := getattr(kind, test)) is not None]


def _described(kind: inspect.Type) -> str:
    match kind:
        case inspect.BoolType():
            return "true or false"
        case inspect.IntType() | inspect.FloatType():
            noun = "a whole number" if isinstance(kind, inspect.IntType) else "a number"
            return noun + "".join(f" {_BOUNDS[test]} {bound}" for test, bound in _bounds(kind))
        case inspect.LiteralType():
            return f"one of {', '.join(f'{value!r}' for value in kind.values)}"
    return "a path"
