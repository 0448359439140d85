"""A chain of 30 units lines up, in order, along 100 points of the unit circle."""

import numpy as np
from drawing import draw_net, panels, save

from somwatch import SOM

angles = np.linspace(0, 2 * np.pi, 100, endpoint=False)
points = np.column_stack([np.cos(angles), np.sin(angles)])
som = SOM((1, 30), method="online", start="random", random_state=0).fit(points)

axes = panels()
draw_net(axes, som.weights_[None], points, "30 units on a circle")
save(axes, __file__)
