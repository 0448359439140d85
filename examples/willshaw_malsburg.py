"""The older model of Willshaw and von der Malsburg: one sheet of neurons wires itself to another.

There is no winner. A spot of activity on the retina drives the tectum, where short-range excitation
and long-range inhibition leave a patch of cells active. Links between active cells grow, and each
cell's links are scaled back to a fixed total. Markers at the corners choose the way up.
"""

import numpy as np
from drawing import draw_net, panels, save

from somwatch.som.lattice import euclidean, gaussian, rectangular

SIDE = 8
rng = np.random.default_rng(0)
cells = rectangular(SIDE, SIDE)
apart = euclidean(cells)
excitation = gaussian(apart, 1.2)
lateral = 1.3 * excitation / excitation.sum(axis=1, keepdims=True) - 1 / len(cells)
spots = gaussian(apart, 1.0)  # one centred on each cell of the retina
spots /= spots.sum(axis=1, keepdims=True)

links = rng.uniform(0.9, 1.1, apart.shape)  # tectum by retina
corners = [0, SIDE - 1, -SIDE, -1]
links[corners, corners] *= 5
links /= links.sum(axis=1, keepdims=True)
before = links @ cells

for _ in range(200):
    drive = spots @ links.T
    drive -= drive.mean(axis=1, keepdims=True)
    activity = np.zeros_like(drive)
    for _ in range(8):
        activity = np.maximum(drive + activity @ lateral.T, 0)
    links += 0.3 * (activity / activity.sum(axis=1, keepdims=True)).T @ spots
    links /= links.sum(axis=1, keepdims=True)
fields = links @ cells  # the centre of each tectal cell's receptive field

left, right = panels(2)
draw_net(left, before.reshape(SIDE, SIDE, 2), cells, "Receptive fields at first")
draw_net(right, fields.reshape(SIDE, SIDE, 2), cells, "After 200 showings of each spot")
save(right, __file__)
