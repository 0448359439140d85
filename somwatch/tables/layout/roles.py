"""The role of each column: time, machine, tag, quality or sensor."""

from dataclasses import dataclass, field

from somwatch.errors import InputError, suggest
from somwatch.settings.data import DataSettings
from somwatch.tables.cells.dates import TimeColumns
from somwatch.tables.layout.columns import Columns
from somwatch.tables.layout.quality import is_quality
from somwatch.tables.layout.times import find_time_columns
from somwatch.tables.table import Table
from somwatch.values import vocabulary as words
from somwatch.values.numbers import NumberStyle, decimal_mark, style_of
from somwatch.values.quality import is_of_whole_row, sensor_marked_by
from somwatch.values.vocabulary import is_called, tidy_name


@dataclass
class Layout:
    times: list[TimeColumns] = field(default_factory=list)
    """None for a table of steps. Several where each sensor has its own times beside it."""
    times_of: dict[str, TimeColumns] = field(default_factory=dict)
    machine: str | None = None
    tag: str | None = None
    value: str | None = None
    unit: str | None = None
    quality: str | None = None
    quality_of: dict[str, str] = field(default_factory=dict)
    """For the sensors that have a quality column of their own."""
    styles: dict[str, NumberStyle] = field(default_factory=dict)
    """For the columns whose sample shows numbers."""
    decimal: str | None = None
    taken: set[str] = field(default_factory=set)
    """Columns that are no sensors. In a wide table any other may turn out to be one."""
    labels: list[str] = field(default_factory=list)
    """Columns without a role that might name machines."""
    unused: list[str] = field(default_factory=list)
    """Columns that are neither sensors nor of any other use."""

    def sensors_among(self, names: list[str]) -> list[str]:
        return [self.value] if self.value else [name for name in names if name not in self.taken]


def find_layout(table: Table, settings: DataSettings) -> Layout:
    columns = Columns(table)
    layout = Layout(
        machine=columns.claim(settings.machine_column, "--machine-column"),
        tag=columns.claim(settings.tag_column, "--tag-column"),
        value=columns.claim(settings.value_column, "--value-column"),
        quality=columns.claim(settings.quality_column, "--quality-column"),
    )
    ignored = {tidy_name(name).casefold() for name in settings.ignore}
    columns.taken |= {name for name in columns.free() if name.casefold() in ignored}
    before = columns.free()
    clocks = find_time_columns(columns, settings)
    layout.times = list(clocks)
    layout.times_of = {name: clock for clock, beside in clocks.items() for name in beside}
    spare = columns.taken - {name for clock in clocks for name in clock.columns}
    _find_styles(layout, columns, settings.decimal)
    _find_long_columns(layout, columns, settings)
    _find_quality_columns(layout, columns)
    layout.taken = columns.taken
    layout.unused = [name for name in before if name in spare] + (
        columns.free() if layout.tag else []
    )
    layout.labels = [name for name in columns.free() if _could_be_label(name, layout, columns)]
    return layout


def _find_styles(layout: Layout, columns: Columns, decimal: str | None) -> None:
    names = [*columns.free(), *filter(None, [layout.value])]
    some = (cell for name in names for cell in columns.some(name, 1000 // len(names) + 5))
    layout.decimal = decimal or decimal_mark(some)
    for name in names:
        cells = columns.some(name, 100)
        if style := style_of(cells, decimal or decimal_mark(cells) or layout.decimal):
            layout.styles[name] = style


def _find_long_columns(layout: Layout, columns: Columns, settings: DataSettings) -> None:
    """A table is long if one column holds the values, and another says what they are of."""
    numeric = [n for n in columns.free() if n in layout.styles and not is_called(words.QUALITY, n)]
    value = layout.value or next(iter(columns.called(words.VALUE)), None)
    named = [name for pattern in words.TAGS for name in columns.called(pattern)]
    others = [n for n in numeric if n != value and n not in named and columns.variety(n) > 1]
    if value is None and len(numeric) == 1 and layout.times:
        # Without a telling name, a tag is what differs between rows of one time.
        times = layout.times[0].cells(columns.table.sample).drop_nulls()
        if layout.tag or named or times.n_unique() <= 0.6 * len(times):
            value = numeric[0]
    elif len(others) > 1 and not (layout.value or layout.tag or columns.called(words.TAGS[0])):
        value = None  # one sensor among others
    tags = [name for name in named or _plain_texts(layout, columns) if name != value]
    tag = layout.tag or max(tags, key=lambda name: columns.variety(name) > 1, default=None)
    if value and tag:
        layout.tag, layout.value = columns.take(tag), columns.take(value)
        layout.unit = columns.take(next(iter(columns.called(words.UNIT)), None))
    elif settings.tag_column or settings.value_column:
        flag = "--value-column" if settings.tag_column else "--tag-column"
        raise InputError(f"{columns.table.name} needs {flag} too. {suggest('', columns.free())}")


def _plain_texts(layout: Layout, columns: Columns) -> list[str]:
    """Columns of text that fill every row, and whose names hint at no other role."""
    return [
        name
        for name in columns.free()
        if name not in layout.styles
        and len(columns.cells[name]) > 0.7 * len(columns.table.sample)
        and not any(is_called(role, name) for role in (words.QUALITY, words.UNIT, words.MACHINE))
        and not is_quality(columns.cells[name], name)
    ]


def _find_quality_columns(layout: Layout, columns: Columns) -> None:
    for name in columns.free():
        sensor = sensor_marked_by(name, columns.cells)
        if sensor and is_quality(columns.cells[name], name, of_a_sensor=True):
            layout.quality_of[sensor] = name
            columns.take(name)
    # In a wide table, a column called Quality or Status may well be a sensor or a state.
    called = [n for n in columns.called(words.QUALITY) if layout.tag or is_of_whole_row(n)]
    found = [name for name in called if is_quality(columns.cells[name], name)]
    found += [name for name in called if layout.tag and name in layout.styles]
    layout.quality = layout.quality or columns.take(next(iter(found), None))


def _could_be_label(name: str, layout: Layout, columns: Columns) -> bool:
    cells = columns.cells[name]
    if name not in layout.styles:
        return bool(cells)
    is_whole = all(cell.removesuffix(".0").isdecimal() for cell in cells)
    return is_whole and (is_called(words.MACHINE, name) or is_called(words.ID, name))
