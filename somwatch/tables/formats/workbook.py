"""A sheet of an Excel workbook. It has the same titles and remarks as a CSV, so it becomes one."""

import csv
import io
import re
import zipfile
import zlib
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from somwatch.errors import InputError, listed, suggest
from somwatch.settings.config import override
from somwatch.settings.data import DataSettings
from somwatch.tables.formats.delimited import Heads, open_delimited
from somwatch.tables.limits import MAX_DOCUMENT_BYTES, MAX_DOCUMENT_CELLS, check_width
from somwatch.tables.log import ReadLog
from somwatch.tables.table import Table

_CELL_ADDRESS = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]*)(\d+)["']""")


def open_workbook(
    path: Path, name: str, settings: DataSettings, log: ReadLog, heads: Heads
) -> Table:
    try:
        with path.open("rb") as stream:
            if stream.peek(2).startswith(b"PK"):  # the old format has fewer cells than the limit
                _check_size(path, name)
            workbook = CalamineWorkbook.from_filelike(stream)
        shown = SheetVisibleEnum.Visible
        titles = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == shown]
        if settings.sheet and settings.sheet not in workbook.sheet_names:
            hint = suggest(settings.sheet, titles)
            raise InputError(f'{name} has no sheet "{settings.sheet}". {hint}')
        wanted = [settings.sheet] if settings.sheet else titles or workbook.sheet_names
        sheets = (workbook.get_sheet_by_name(title, load_merged_cells=False) for title in wanted)
        sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(
            f"{name} is no workbook that can be read: {error}. Save it as CSV."
        ) from None
    if len(titles) > 1 and not settings.sheet:
        log.note(f'Read "{sheet.name}", the largest of the sheets {listed(titles)}; see --sheet.')
    check_width(sheet.width, name)
    text = io.StringIO()
    rows = sheet.to_python(skip_empty_area=False)
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(map(_cell, row) for row in rows)
    content = text.getvalue().encode()
    table = open_delimited(
        lambda: iter([content]), name, override(settings, {"separator": "tab"}), heads
    )
    return replace(table, understood={"sheet": sheet.name, **table.understood, "separator": None})


def _cell(value: object) -> object:
    match value:
        case float() if value.is_integer():
            return int(value)
        case float() if round(value, 3) == value:
            return f"{value:.4f}"  # 1.234 could pass for a thousand and more
        case datetime():  # kept as a fraction of a day, so a little off
            return (value + timedelta(microseconds=500)).isoformat(timespec="milliseconds")
        case str():
            return " ".join(value.split())
    return value


def _check_size(path: Path, name: str) -> None:
    """The library fills the whole rectangle around a sheet's cells, however few they are."""
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_DOCUMENT_BYTES:
            raise InputError(
                f"{name} unpacks to over {MAX_DOCUMENT_BYTES >> 20} MB. Save it as CSV."
            )
        if "xl/workbook.xml" not in archive.namelist():
            raise InputError(
                f"{name} is a zip file but no xlsx workbook. Unpack it, or save as CSV."
            )
        for member in archive.infolist():
            height = width = 1
            with archive.open(member) as stream:
                block = b""
                while more := stream.read(1 << 22):
                    block = block[-50:] + more
                    addresses = _CELL_ADDRESS.findall(block)
                    height = max([height, *(int(row[:20]) for row in {a[1] for a in addresses})])
                    width = max([width, *map(_column_number, {a[0] for a in addresses})])
            if height * width > MAX_DOCUMENT_CELLS:
                raise InputError(
                    f"{name} has a sheet that spans over {MAX_DOCUMENT_CELLS:,} cells. "
                    "Delete stray cells far from the table, or save it as CSV."
                )


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(letters[:9].upper()[::-1]))
