"""The `data` section: how to read a table. What is left unset is worked out from the table."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field

from somwatch.errors import InputError
from somwatch.settings.base import Duration, Settings
from somwatch.settings.templates import Pattern, Template
from somwatch.times import parse_time, parse_zone


class DataSettings(Settings, frozen=True):
    ignore: tuple[str, ...] = ()
    """A column or tag that is not a sensor; may be a pattern."""
    only: tuple[str, ...] = ()
    """Read just these sensors; may be a pattern."""
    start: str | None = field(default=None, name="from")
    """Leave out rows before this time (ISO 8601), or this step of a table without times."""
    until: str | None = None
    """Leave out rows after this time (ISO 8601), or this step of a table without times."""
    missing: tuple[str, ...] = ()
    """A value that marks a bad reading, such as -9999."""
    keep: tuple[float, ...] = ()
    """A value that is a real reading, although it looks like a marker for a bad one."""
    machine_column: str | None = None
    """The column, or the Prometheus label, that names each row's machine."""
    tag_pattern: tuple[str, ...] = ()
    """Takes tag or column names apart, such as `{unit}_{machine}_{sensor}.PV`."""
    tag_machine: str = "{machine}"
    """The machine's name, from the tag pattern's placeholders."""
    tag_sensor: str = "{sensor}"
    """The sensor's name, from the same placeholders."""
    tag_map: Path | None = None
    """A table of `tag`, `machine` and `sensor`. A machine such as `*` shares the tag."""

    timezone: str | None = None
    """The zone of times that name none, in files and feeds, such as Europe/Oslo. Default: UTC."""
    day_first: bool | None = None
    """Whether 01/02/2027 is 1 February or 2 January, where the table cannot settle it."""
    time_column: str | None = None
    """The column of times, or `none` to read the rows as a sequence of steps."""
    date_column: str | None = None
    """The column of dates, where the time column holds only the time of day."""
    time_format: str | None = None
    """A strftime pattern such as `%d.%m.%Y %H:%M`, or `unix` or `excel` for numbers."""

    tag_column: str | None = None
    """In a long table, the column that names each row's sensor."""
    value_column: str | None = None
    """In a long table, the column of values."""
    quality_column: str | None = None
    """The column that says whether a row can be trusted."""
    good_quality: tuple[str, ...] = ()
    """A value of the quality column that marks a good row. Default: Good, OK, 192 and the like."""

    separator: str | None = None
    """The character between cells, or `tab` or `space`."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    encoding: str | None = None
    """The text encoding, where it is not UTF-8, UTF-16 or Windows-1252."""
    header_line: Annotated[int, Meta(ge=0)] | None = None
    """The line that names the columns, counted from 1, or 0 if there is none."""
    sheet: str | None = None
    """The sheet of a workbook, by name."""

    query: tuple[str, ...] = ()
    """PromQL for one or more sensors, as `EXPRESSION` or `SENSOR=EXPRESSION`."""
    query_step: Duration = "1m"
    """The time between the points asked of Prometheus."""
    allow_partial_response: bool = False
    """Use a result that Prometheus marks as partial, in place of failing."""
    token_file: Path | None = None
    """A file that holds a bearer token for Prometheus."""

    @property
    def has_tags(self) -> bool:
        return bool(self.tag_pattern or self.tag_map)

    @property
    def names_machines(self) -> bool:
        """Whether the data says which machine each reading is of."""
        fields = {field for text in self.tag_pattern for field in Pattern(text).fields}
        return bool(
            self.machine_column or self.tag_map or fields & {*Template(self.tag_machine).fields}
        )

    def __post_init__(self) -> None:
        for fields in (Pattern(text).fields for text in self.tag_pattern):
            Template(self.tag_sensor).require(fields)
            if self.names_machines or self.tag_machine != "{machine}" or len(fields) > 1:
                Template(self.tag_machine).require(fields + ["machine"] * bool(self.machine_column))
        if not self.tag_pattern and (self.tag_machine, self.tag_sensor) != (
            "{machine}",
            "{sensor}",
        ):
            raise InputError("`tag_machine` and `tag_sensor` need a `tag_pattern`.")
        if self.timezone:
            parse_zone(self.timezone)
        for bound in (self.start, self.until):
            if bound and not bound.isdecimal():
                parse_time(bound)
