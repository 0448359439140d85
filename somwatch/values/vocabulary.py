"""What exports and feeds call their fields. A name only ever supports what the values show."""

import re
import unicodedata

TIME = re.compile(
    r"((utc|local|unix|epoch|event|sample|log|record|source|device|t) ?)?"
    r"(date|time|timestamp|stamp|ts|epoch|unix|datetime|zeit|datum|zeitstempel|fecha|millitm)"
    r"( ?(and )?(time|stamp|string|utc|local|unix|epoch|start|end|iso|s|ms|us|ns|sec|seconds))*"
)
DATE_PARTS = ("year", "month", "day", "hour", "minute", "second")
VALUE = re.compile(
    r"((var|tag|float|double|numeric|num|real|raw|data|sensor|measured|measure) ?)?"
    r"(value|val|reading|wert|messwert|valor|valeur)( double)?"
)
# In order of preference.
TAGS = [
    re.compile(rf"({words})( ?(name|id|index|path|key))?")
    for words in (
        "tag|field|var|variable|sensor|signal|series|entity",
        "metric|parameter|channel|point|data ?point|item|node|attribute|name|key",
        "measurement|measure|topic|description",
    )
]
QUALITY = re.compile(
    r"(opc ?|data ?)?(quality|validity|valid|status|integrity|(is ?)?good)( ?code)?"
)
UNIT = re.compile(r"(eng(ineering)? ?)?units?( of measure(ment)?)?|uom")
MACHINE = re.compile(r"(machine|asset|equipment|device|turbine|engine)( ?(id|name|no|number))?")
ID = re.compile(r"(.* )?(id|no|nr|number)|\w+id|unit|pump|motor|well|line|site|station|node")
SUMMARY_ROW = r"(?i)^((grand )?totals?|sum|average|mean)\W*$"

_UNIT_TEXT = re.compile(
    r"[\[(].*[\])]|\S*[%°/^²³]\S*|-|deg ?[cf]?"
    r"|[kmµunMGh]?(bar[ag]?|pa|w|wh|va|var|v|a|hz|g|m|s|l|nm)"
    r"|c|f|k|t|h|(?-i:min)|rpm|psi[ag]?|ppm|ppb|gpm|cfm|mph|db|units?",
    re.IGNORECASE,
)
_CONTROL = re.compile(r"\x1b\[[\d;]*m|[\x00-\x1f\x7f-\x9f\ufeff\u200b]")


def tidy_name(name: object) -> str:
    return unicodedata.normalize("NFC", " ".join(_CONTROL.sub(" ", str(name)).split()))


def words_of(name: str) -> str:
    """Without its case, punctuation and bracketed remarks."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"[\[(].*", "", name[:200].lower())))


def is_called(pattern: re.Pattern[str], name: str) -> bool:
    return bool(pattern.fullmatch(words_of(name)))


def is_unit(cell: str) -> bool:
    return len(cell) <= 30 and bool(_UNIT_TEXT.fullmatch(cell))
