"""What the examples share: drawing a map over its data."""

from pathlib import Path

from matplotlib.figure import Figure


def draw_net(axes, grid, points=None, title=""):
    """Draw (rows, columns, 2) weights as a net, over the points that they learned from."""
    if points is not None:
        axes.plot(*points.T, ".", color="silver", markersize=3)
    for line in (*grid, *grid.swapaxes(0, 1)):
        axes.plot(*line.T, ".-", color="tab:blue", linewidth=1, markersize=4)
    axes.set_title(title)


def panels(count=1):
    figure = Figure(figsize=(4.5 * count, 4.5), layout="constrained")
    return figure.subplots(1, count)


def save(axes, script):
    """Write the picture to the current folder, under the script's name."""
    name = Path(script).with_suffix(".png").name
    axes.figure.savefig(name)
    print(f"Wrote {name}")
