"""The styles and scripts that the report and the live page share."""

from importlib.resources import files
from pathlib import Path

ASSETS = Path(__file__).parent / "assets"


def find_plotly() -> Path:
    return Path(str(files("plotly") / "package_data" / "plotly.min.js"))
