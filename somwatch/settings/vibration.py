"""The `features` section: how waveforms become rows. A model keeps the ones it was trained with."""

from typing import Annotated, Literal

from msgspec import Meta

from somwatch.settings.base import Duration, Settings

Positive = Annotated[float, Meta(gt=0, le=1e9)]


class BearingSettings(Settings, frozen=True):
    balls: Annotated[int, Meta(ge=3, le=1000)]
    """The number of balls or rollers in one row."""
    ball_diameter: Positive
    """In any unit of length, the same as `pitch_diameter`."""
    pitch_diameter: Positive
    """The diameter of the circle through the balls' centres."""
    contact_angle: Annotated[float, Meta(ge=0, le=90)] = 0.0
    """In degrees."""

    def __post_init__(self) -> None:
        if self.ball_diameter >= self.pitch_diameter:
            raise ValueError("The ball diameter must be less than the pitch diameter")


class FeatureSettings(Settings, frozen=True):
    rate: Positive | None = None
    """Samples a second. A WAV file states its own, which must then agree."""
    rpm: Positive | None = None
    """The shaft's speed. Adds the amplitudes at 1, 2 and 3 times that speed."""
    bearing: BearingSettings | None = None
    """The bearing's geometry. With `rpm`, adds the envelope amplitude at each defect frequency."""
    slip: Annotated[float, Meta(ge=0, le=0.2)] = 0.03
    """How far a shaft order or defect may lie from its computed frequency, as a fraction."""
    envelope_band: tuple[Positive, Positive] | None = None
    """The band, in Hz, that impacts ring in. Default: 2 to 10 kHz, or less at a low rate."""
    channels: tuple[str, ...] = ()
    """A name for each channel, in order. Default: a text file's header, or else ch1, ch2, ..."""
    scale: Positive = 1.0
    """What a sample is multiplied by to give g. The full scale of an integer WAV file is 1."""
    frame: Duration | None = None
    """Cut recordings into frames this long, a row each. Default: 1s, or 12 turns if longer."""
    snapshot: Duration | None = None
    """Make one row of each recording, and refuse any that is not this long, within 10%.

    Default: the first recording's length, if that is under two frames, or if it is one of several
    that are named by their time and lasts at most a minute. Has no effect beside `frame`.
    """
    kind: Literal["vibration", "sound"] = "vibration"
    """Sound has log-mel bands in place of velocity and the wide bands."""

    def __post_init__(self) -> None:
        if len(set(self.channels) - {""}) < len(self.channels):
            raise ValueError("Each channel needs a name of its own")
