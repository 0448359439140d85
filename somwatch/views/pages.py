"""Fills a template to make one HTML file, with nothing to fetch."""

import re
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

import jinja2
import msgspec
from markupsafe import Markup

from somwatch.evaluate import text, wording
from somwatch.times import parse_zone
from somwatch.views.files import ASSETS, find_plotly

_MODULES = ("dom.js", "charts.js", "maps.js", "report.js")
_UTC_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?Z")


class Subject(NamedTuple):
    """What a report is about."""

    title: str
    inputs: dict[str, str] = {}
    """Such as the names of the data and the model, by their headings."""
    zone: str | None = None


def render(template: str, subject: Subject, *, charts: bool = False, **content: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("somwatch.views"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    zone = subject.zone or "UTC"
    environment.filters["json"] = lambda value: msgspec.json.encode(value).decode()
    environment.filters["local"] = partial(in_zone, zone=zone)
    # A page on disk cannot import files, so the modules become one.
    script = "\n".join((ASSETS / name).read_text("utf-8") for name in _MODULES)
    return environment.get_template(template).render(
        script=Markup(re.sub(r"^import .*\n", "", script, flags=re.MULTILINE)),
        style=Markup((ASSETS / "style.css").read_text("utf-8")),
        plotly=Markup(find_plotly().read_text("utf-8")) if charts else None,
        subject=subject,
        zone=zone,
        text=text,
        wording=wording,
        **content,
    )


def in_zone(sentence: object, zone: str) -> str:
    """The sentences are the terminal's, whose times are in UTC. Put those on the plant's clock."""

    def local(match: re.Match[str]) -> str:
        moment = datetime.fromisoformat(match[0]).astimezone(parse_zone(zone))
        return f"{moment:%Y-%m-%d %H:%M:%S}".removesuffix(":00") + f" {moment:%Z}"

    return _UTC_TIME.sub(local, str(sentence))
