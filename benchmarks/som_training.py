"""Batch training beside fastersom, XPySom and MiniSom; online steps beside numbasom and MiniSom."""

import contextlib
import io

import fastersom
import numbasom
import numpy as np
from minisom import MiniSom

from benchmarks import som_data
from benchmarks.measure import print_table
from benchmarks.som_data import on_backend, timed
from somwatch import SOM

with contextlib.redirect_stdout(io.StringIO()):  # it prints that there is no GPU
    from xpysom import XPySom

EPOCHS = 10  # our default too
COLUMNS = [
    "Data",
    "Rows x features, map",
    "Library",
    "Seconds",
    "Our lead",
    "Quantization error",
    "Topographic error",
]


def ours(rows, side):
    return SOM((side, side), random_state=0).fit(rows).weights_


def faster(rows, side):
    som = fastersom.SOM(
        n_rows=side,
        n_cols=side,
        n_epochs=EPOCHS,
        sigma_initial=side / 2,
        sigma_final=1,
        random_state=0,
    )
    return som.fit(rows).weights_


def xpy(rows, side):
    som = XPySom(
        side, side, rows.shape[1], sigma=side / 2, sigmaN=1, std_coeff=1, random_seed=0, xp=np
    )
    som.train(rows, EPOCHS)
    return som.get_weights()


def mini(rows, side):
    som = MiniSom(
        side,
        side,
        rows.shape[1],
        sigma=side / 2,
        sigma_decay_function="linear_decay_to_one",
        random_seed=0,
    )
    som.pca_weights_init(rows)
    som.train_batch_offline(rows, EPOCHS)
    return som.get_weights()


def compare(name, rows, side, backend, peers):
    """A line for each library. All maps are judged by the same code."""
    weights = {}

    def job(library, train):
        return lambda: weights.update({library: train(rows, side)})

    seconds = timed({"somwatch": on_backend(backend, job("somwatch", ours))}, 3)
    seconds |= timed({library: job(library, train) for library, train in peers.items()}, 1)
    size = f"{len(rows):,} x {rows.shape[1]}, {side} x {side}"
    for library, time in seconds.items():
        som, sample = SOM.from_weights(weights[library], (side, side)), rows[::7]
        errors = som.quantization_error(sample), som.topographic_error(sample)
        yield [name, size, library, time, time / seconds["somwatch"], *errors]


def batch_with_numba():
    faster(som_data.uniform(1000, 4), 5)  # PyTorch's first call is slow
    cases = [
        ("clustered", som_data.clustered(500_000, 16), 20),
        ("clustered", som_data.clustered(200_000, 52), 30),
        ("uniform", som_data.uniform(200_000, 16), 20),
        *((name, rows, 20) for name, rows in som_data.real(200_000).items()),
    ]
    for name, rows, side in cases:
        yield from compare(name, rows, side, "numba", {"fastersom": faster})


def batch_without_numba():
    for rows, side in [(som_data.clustered(2000, 8), 10), (som_data.clustered(15_000, 16), 20)]:
        yield from compare("clustered", rows, side, "numpy", {"XPySom": xpy, "MiniSom": mini})


def online(features, side, dtype):
    rows, steps, few = som_data.clustered(20_000, features).astype(dtype), 100_000, 2000
    som = SOM((side, side), method="online", steps=steps, tolerance=0)
    plain = SOM((side, side), method="online", steps=few, tolerance=0)
    jobs = {
        "somwatch": on_backend("numba", lambda: som.fit(rows)),
        "numbasom": lambda: numbasom.SOM((side, side)).train(rows, steps),
        "NumPy": on_backend("numpy", lambda: plain.fit(rows)),
        "MiniSom": lambda: MiniSom(side, side, features, sigma=side / 2).train_random(rows, few),
    }
    with contextlib.redirect_stdout(io.StringIO()):
        seconds = timed(jobs, 3).values()
    rates = [count / time for count, time in zip([steps, steps, few, few], seconds, strict=True)]
    return [
        f"{features} x {side**2}",
        dtype,
        *rates[:2],
        rates[0] / rates[1],
        *rates[2:],
        rates[2] / rates[3],
    ]


def main():
    print_table(
        "Batch training. Radius: from half the side to our default of 1.15; the peers are given 1",
        COLUMNS,
        batch_with_numba(),
    )
    print_table("Batch training without Numba", COLUMNS, batch_without_numba())
    shapes = [(*size, kind) for size in [(8, 10), (16, 20)] for kind in ["float32", "float64"]]
    print_table(
        "Online steps a second",
        [
            "Features x units",
            "Type",
            "somwatch",
            "numbasom",
            "Lead",
            "Without Numba",
            "MiniSom",
            "Lead",
        ],
        (online(*shape) for shape in shapes),
    )


if __name__ == "__main__":
    main()
