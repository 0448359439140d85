"""A sheet starts as a knot of small random weights, and unfolds over a square."""

import numpy as np
from drawing import draw_net, panels, save

from somwatch import SOM

points = np.random.default_rng(0).random((20_000, 2))
som = SOM((10, 10), start="random", steps=len(points), random_state=0)

folds = []
stages = np.split(points, [2, 300, 2000])
for axes, stage in zip(panels(len(stages)), stages, strict=True):
    som.partial_fit(stage)
    folds.append(len(som.folds()))
    title = f"{som.steps_:,} steps, {folds[-1]} folds"
    draw_net(axes, som.weights_.reshape(10, 10, 2), points[:2000], title)
save(axes, __file__)
