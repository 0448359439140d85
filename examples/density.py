"""Denser input gets more units, though less than in proportion."""

import numpy as np
from drawing import panels, save

from somwatch import SOM

rng = np.random.default_rng(0)
values = np.concatenate([rng.uniform(0, 1, 8000), rng.uniform(1, 2, 1000)])
som = SOM((1, 50), sigma=(25, 2), epochs=200, random_state=0).fit(values[:, None])
dense, sparse = np.histogram(som.weights_, [0, 1, 2])[0]

axes = panels()
axes.hist(values, 40, color="silver")
axes.vlines(som.weights_, 0, 40)
axes.set_title(f"8 times the data, {dense / sparse:.1f} times the units")
save(axes, __file__)
