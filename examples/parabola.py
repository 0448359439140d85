"""A 10 x 10 sheet collapses onto y = x^2, and can then fill in a missing y."""

import numpy as np
from drawing import draw_net, panels, save

from somwatch import SOM

x = np.linspace(-4, 4, 800)
points = np.column_stack([x, x**2])
som = SOM((10, 10), sigma=(5, 0.3), epochs=30, random_state=0).fit(points)
recalled = som.decode(som.encode(np.column_stack([x, np.full_like(x, np.nan)])))[:, 1]

left, right = panels(2)
draw_net(left, som.weights_.reshape(10, 10, 2), points, "The sheet")
right.plot(x, recalled)
right.set_title("y, recalled from x alone")
save(right, __file__)
