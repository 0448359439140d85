import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from somwatch.settings.config import Config, override
from somwatch.times import SECOND, parse_duration
lazy from somwatch.demo import show
lazy from somwatch.demo.plant import train_models


def demo(
    duration: Annotated[
        str | None,
        typer.Option(help="Stop this long after training, such as 30s. Default: at Ctrl-C."),
    ] = None,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where the page and the metrics are served.")
    ] = Config().serve.listen,
    models: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Keep the trained models here.")
    ] = None,
    publish: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help="Serve nothing, and publish to plant/MACHINE on this MQTT broker."
        ),
    ] = None,
) -> None:
    """Simulate four pumps, train on healthy history, serve them, and let faults develop."""
    seconds = None if duration is None else parse_duration(duration) / SECOND
    tell = partial(print, flush=True)
    with TemporaryDirectory(prefix="somwatch-demo-") as scratch, show.without_compiling():
        models = models or Path(scratch, "models")
        serve = {"listen": listen, "models": [models], "state_dir": Path(scratch, "state")}
        config = override(Config(), {"serve": serve})
        print("Training on two hours of healthy running ...", file=sys.stderr)
        train_models(models)
        show.perform(show.publish(publish, tell) if publish else show.serve(config, tell), seconds)
