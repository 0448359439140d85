"""A chain winds through a triangle until it fills it, like a Peano curve."""

import numpy as np
from drawing import draw_net, panels, save

from somwatch import SOM

corners = np.array([[0, 0], [1, 0], [0.5, 0.87]])
points = np.random.default_rng(0).dirichlet([1, 1, 1], 3000) @ corners
som = SOM((1, 60), method="online", start="random", steps=20_000, random_state=0).fit(points)

axes = panels()
draw_net(axes, som.weights_[None], points, f"Mean error {som.quantization_error(points):.3f}")
save(axes, __file__)
