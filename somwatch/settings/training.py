"""The `train` section: everything that shapes a model."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from somwatch.settings.base import Duration, Settings
from somwatch.settings.som import MapSettings

Positive = Annotated[float, Meta(gt=0)]


class RunningSettings(Settings, frozen=True):
    sensor: str
    """The sensor that tells whether the machine runs."""
    above: float
    """The machine has started once the sensor is above this."""
    off_below: float | None = None
    """It has stopped once the sensor is at or below this. Default: 90% of `above`."""
    settle: Duration | None = None
    """How long after a start the machine is not scored. Default: 5 steps."""


class SensorSettings(Settings, frozen=True):
    min: float | None = None
    """A reading below this is a sensor fault."""
    max: float | None = None
    """A reading above this is a sensor fault."""
    min_deviation: Annotated[float, Meta(ge=0)] = 0.0
    """The smallest departure from the expected value that matters, in the sensor's units."""
    direction: Literal["both", "high", "low"] = "both"
    """Which side of the expected value matters."""
    critical_deviation: Positive | None = None
    """How far from expected makes an alarm critical. Default: by its working range."""
    critical_above: float | None = None
    """A reading above this is a critical alarm, whatever was expected."""
    critical_below: float | None = None
    """A reading below this is a critical alarm, whatever was expected."""
    on_change: bool | None = None
    """It reports only changes, so a reading holds until the next. Default: as the history shows."""


class TrainSettings(Settings, frozen=True):
    interval: Duration | None = None
    """The time between steps. Default: that of the data."""
    lateness: Duration | None = None
    """How long a step waits for a reading that is unexpectedly late. Default: 10 seconds."""
    false_alarms_per_month: Positive = 1.0
    """The most false alarms for each machine. Each may take up to 2% of the time."""
    threshold: Positive | None = None
    """A quantization error to alarm at, instead of the calibrated one."""
    alarm_after: Duration | None = None
    """How long the score is above 1 before an alarm. Default: one interval."""
    clear_after: Duration | None = None
    """How long the score is below 0.8 before the alarm ends. Default: 7 intervals."""
    exclude: tuple[str, ...] = ()
    """Stretches to leave out, each as `FROM..TO`. A date alone as `TO` is that whole day."""
    exclude_file: Path | None = None
    """A table of `machine`, `start` and `end`, such as work orders, to leave out too."""
    drivers: tuple[str, ...] = ()
    """Sensors that set the operating point, such as speed, load or ambient temperature."""
    running: RunningSettings | None = None
    """When the machine counts as running. Default: always."""
    sensors: dict[str, SensorSettings] = {}
    """Limits and tolerances, by sensor name or pattern."""
    map: MapSettings = MapSettings()
    """The self-organizing map's own options."""
    seed: int = 0
    """The same data and seed give the same model."""
