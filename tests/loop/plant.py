"""A daemon with two machines, and the ways in which a user deals with it."""

from contextlib import contextmanager

from somwatch.lifecycle.recordings import recording_as_csv
from somwatch.modelfile import save_model
from somwatch.times import MINUTE
from tests.support.daemon import daemon_in_thread
from tests.support.plant import START, changed, fit, healthy

SPELL = 200
LIVE = START + 5000 * MINUTE


class Plant:
    """Machines p1 and p2, each with its own copy of a model, and the daemon's folders."""

    def __init__(self, folder, cli):
        self.folder, self._cli, self.spells = folder, cli, 0
        self.sent = []

    @contextmanager
    def serving(self, more=""):
        with daemon_in_thread(self.folder, f"serve: {{models: models, {more}}}") as self.daemon:
            yield self.daemon

    def spell(self, length=80, **offsets):
        self.spells += 1
        start = LIVE + self.spells * SPELL * MINUTE
        readings = healthy(SPELL, self.spells, sensors=6, start=start)
        for sensor, offset in offsets.items():
            readings = changed(readings, sensor, slice(60, 60 + length), by=offset)
        return readings

    def event(self, machine="p1", length=80, **offsets):
        """Send a spell in which these sensors are off, and return the event that it raises."""
        known = {event["id"] for event in self.daemon.events()}
        self.sent.append(self.spell(length, **offsets))
        assert self.daemon.send(machine, self.sent[-1]).json["rejected"] == 0
        return next((event for event in self.daemon.events() if event["id"] not in known), None)

    def judge(self, event, verdict, **more):
        return self.daemon.post(
            f"/api/v1/events/{event['id']}/verdict", {"verdict": verdict, "force": True, **more}
        )

    def model_id(self, machine="p1"):
        return self.daemon.machine(machine)["model_id"]

    def run(self, *arguments):
        return self._cli(*arguments, "--state-dir", self.folder / "state")

    def csv(self, name, *parts):
        texts = [recording_as_csv(part) for part in parts]
        path = self.folder / name
        path.write_text(texts[0] + "".join(text.partition("\n")[2] for text in texts[1:]))
        return path

    def candidate(self, readings):
        save_model(fit(readings), path := self.folder / "candidate.somw")
        return path
