"""The winner and error of each row, beside faiss, fastersom, scikit-learn, XPySom and MiniSom."""

import contextlib
import io
from statistics import geometric_mean

import faiss
import fastersom
import numpy as np
from minisom import MiniSom
from sklearn.metrics import pairwise_distances_argmin_min

from benchmarks import som_data
from benchmarks.measure import print_table
from benchmarks.som_data import on_backend, timed
from somwatch import SOM

with contextlib.redirect_stdout(io.StringIO()):  # it prints that there is no GPU
    from xpysom import XPySom

SHAPES = [(8, 10), (8, 20), (16, 20), (52, 20), (128, 30)]
FAST_PEERS, PLAIN_PEERS = ["faiss", "fastersom"], ["scikit-learn", "XPySom", "MiniSom"]


def cases():
    for name, make in [("clustered", som_data.clustered), ("uniform", som_data.uniform)]:
        for features, side in SHAPES:
            yield name, make(min(4_000_000 // features, 300_000), features), side
    for name, rows in som_data.real(150_000).items():
        yield name, rows, 20


def measure(rows, side):
    """Million rows a second for each library, on one trained map."""
    weights = SOM((side, side), random_state=0).fit(rows).weights_.astype(np.float32)
    grid, features = weights.reshape(side, side, -1), rows.shape[1]
    som = SOM.from_weights(weights, (side, side))
    index = faiss.IndexFlatL2(features)
    index.add(weights)
    faster = fastersom.SOM.from_weights(weights, n_rows=side, n_cols=side)
    mini, xpy = MiniSom(side, side, features), XPySom(side, side, features, xp=np)
    mini._weights = xpy._weights = grid
    part = rows[: len(rows) // 10]  # enough for the slow ones, and MiniSom holds rows x units
    np.testing.assert_allclose(
        som.quantize(part)[1] ** 2, index.search(part, 1)[0][:, 0], 1e-3, 1e-2
    )

    fast = {
        "somwatch": on_backend("numba", lambda: som.quantize(rows)),
        "faiss": lambda: index.search(rows, 1),
    }
    slow = {
        "fastersom": lambda: faster.predict(part, return_distance=True),
        "NumPy": on_backend("numpy", lambda: som.quantize(part)),
        "scikit-learn": lambda: pairwise_distances_argmin_min(part, weights),
        "XPySom": lambda: xpy.quantization_error(part),
        "MiniSom": lambda: mini.quantization_error(part),
    }
    rates = {name: len(rows) / time for name, time in timed(fast, 5).items()}
    for name, job in slow.items():
        rates[name] = len(part) / timed({name: job}, 3)[name]
    return {name: rate / 1e6 for name, rate in rates.items()}


def lead(rates, ours, peers):
    return rates[ours] / max(rates[peer] for peer in peers)


def main():
    results = [(name, rows.shape[1], side**2, measure(rows, side)) for name, rows, side in cases()]
    print_table(
        "Exact winner search, in million rows a second. GFLOP/s is that of a full float search.",
        ["Data", "Features x units", "somwatch", *FAST_PEERS, "Lead", "GFLOP/s"],
        [
            [
                name,
                f"{features} x {units}",
                *(rates[who] for who in ["somwatch", *FAST_PEERS]),
                lead(rates, "somwatch", FAST_PEERS),
                2 * features * units * rates["somwatch"] / 1e3,
            ]
            for name, features, units, rates in results
        ],
    )
    print()
    for kind in ["clustered", "uniform", ""]:
        leads = [lead(rates, "somwatch", FAST_PEERS) for name, *_, rates in results if kind in name]
        mean, least = geometric_mean(leads), min(leads)
        print(f"Lead on {kind or 'all'} data: geometric mean {mean:.2f}, least {least:.2f}.")
    square = som_data.uniform(2000, 2000)
    seconds = timed({"matmul": lambda: square @ square}, 3)["matmul"]
    print(f"numpy.matmul in float32: {2 * 2000**3 / seconds / 1e9:.0f} GFLOP/s.")
    print_table(
        "Without Numba, in million rows a second",
        ["Data", "Features x units", "somwatch", *PLAIN_PEERS, "Lead"],
        [
            [
                name,
                f"{features} x {units}",
                *(rates[who] for who in ["NumPy", *PLAIN_PEERS]),
                lead(rates, "NumPy", PLAIN_PEERS),
            ]
            for name, features, units, rates in results
        ],
    )


if __name__ == "__main__":
    main()
