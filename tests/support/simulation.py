"""A daemon's fleet on a simulated clock, with no sockets and no disk."""

import numpy as np

from somwatch.history.chunks import from_records, in_order, pick, to_records
from somwatch.lifecycle.catalog import build_catalog
from somwatch.modelfile import save_model
from somwatch.service.batch import Batch
from somwatch.service.live.descriptions import summarize
from somwatch.service.live.fleet import Fleet
from somwatch.service.live.links import Feeds
from somwatch.service.metrics.machines import render_machines
from somwatch.service.state.journal import increment, with_increments
from somwatch.settings.config import Config
from somwatch.settings.service import ServeSettings
from tests.support.plant import START


def catalog_of(model, folder, **serve):
    save_model(model, folder / "p1.somw")
    settings = ServeSettings(models=(folder,), state_dir=folder / "state", **serve)
    return build_catalog(Config(serve=settings))


class Simulation:
    """Watches the one machine p1. `events` and `steps` are what would have been stored."""

    def __init__(self, catalog, now=START):
        self.now, self.events, self.steps = int(now), {}, []
        self._catalog, self._states = catalog, {}
        self.restart()

    def restart(self):
        self.fleet = Fleet(self._catalog, self._states, self.now)
        self.fleet.recall = self._recall
        self.machine = self.fleet.machines["p1"]

    def send(self, readings, **kind):
        """Each row with only the sensors that have a value, as a sender would."""
        batch = Batch(**kind)
        for time, row in zip(readings.times.tolist(), readings.values, strict=True):
            if len(present := np.flatnonzero(np.isfinite(row))):
                sensors = tuple(readings.sensors[column] for column in present)
                batch.add("p1", time, sensors, row[present].tolist())
        return self.take(batch)

    def take(self, batch):
        receipt = self.fleet.take(batch, "feed", self.now)
        self._commit()
        return receipt

    def wait_until(self, now):
        self.now = max(int(now), self.now)
        self.fleet.tick(self.now)
        self._commit()

    def live(self, readings, arrivals, **kind):
        """Send each row at its own time of arrival. Returns how many were rejected."""
        rejected = 0
        for row in np.argsort(arrivals, kind="stable"):
            self.wait_until(arrivals[row])
            rejected += self.send(readings.rows([row]), **kind).rejected.total()
        return rejected

    def summary(self):
        return summarize(self.fleet, "p1", self.now)

    def scrape(self):
        return render_machines(self.fleet, Feeds(None, ""), self.now).decode()

    def scored(self, column):
        return np.concatenate([getattr(steps, column) for steps in self.steps])

    def _recall(self, machine, model, span):
        self._commit()
        width = len(model.mapped)
        rows = in_order(from_records(b"".join(to_records(self.steps, width)), width))
        return pick(rows, (rows.times >= span[0]) & (rows.times <= span[1]))

    def _commit(self):
        changes = self.fleet.changes
        assert not self.fleet.errors
        for name, progress in changes.progress.items():
            if name not in changes.states:
                added = [increment(*progress)]
                self._states[name] = with_increments(name, self._states[name], added)
        self._states |= changes.states
        self.events |= changes.events
        self.steps += [steps for *_, steps in changes.steps]
        changes.steps.clear()
        changes.clear()
