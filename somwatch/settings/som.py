"""The `train.map` section: the options of `somwatch.SOM`. What is not set, the trainer chooses."""

from typing import Annotated, Literal

from msgspec import Meta

from somwatch.settings.base import Settings

LatticeName = Literal["rectangular", "hexagonal", "random"]
DistanceName = Literal["euclidean", "link", "manhattan", "box"]
NeighbourhoodName = Literal["gaussian", "bubble", "triangular"]
StartName = Literal["principal", "sample", "random"]
MethodName = Literal["batch", "online"]

Count = Annotated[int, Meta(ge=1)]
Radius = Annotated[float, Meta(ge=0)]
Rate = Annotated[float, Meta(gt=0, le=1)]


class MapSettings(Settings, frozen=True):
    shape: tuple[Count, Count] | None = None
    """Rows and columns of units; one row makes a chain. Default: 4 x 4, or less for few rows."""
    lattice: LatticeName | None = None
    """How the units are laid out."""
    distance: DistanceName | None = None
    """How the distance between two units is measured on the lattice."""
    neighbourhood: NeighbourhoodName | None = None
    """How a winner's pull on other units falls with their distance."""
    # The lone number has no bounds: msgspec 0.23 crashes on them beside a tuple. SOM checks it.
    sigma: tuple[Radius, Radius] | float | None = None
    """The neighbourhood's first and last radius, in units, or one radius throughout."""
    start: StartName | None = None
    """The first weights: a grid on the principal plane, rows of the data, or small random ones."""
    method: MethodName | None = None
    """Learn from many rows at once, or from one at a time."""
    epochs: Count | None = None
    """Rounds of batch training."""
    steps: Count | None = None
    """The most steps of online training. Default: 1,000 and 500 for each unit."""
    learning_rate: tuple[Rate, Rate] | float | None = None
    """The first and last rate of online training, or one rate throughout."""
    tolerance: Annotated[float, Meta(ge=0)] | None = None
    """Online training stops once the weights drift by less than this share of their spread."""
