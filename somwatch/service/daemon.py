"""A running daemon's parts, and reloading them."""

import asyncio
import itertools
import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from somwatch.errors import InputError, counted
from somwatch.lifecycle.catalog import Catalog, build_catalog, stamp_files
from somwatch.lifecycle.decisions import Decisions
from somwatch.service.access import load_certificate
from somwatch.service.live.engine import Clock, Engine
from somwatch.service.live.fleet import Fleet
from somwatch.service.live.links import Feeds
from somwatch.service.plan import Plan, build_plan
from somwatch.service.replacements import check_replacements
from somwatch.service.state.archive import Archive
from somwatch.service.state.served import Served
from somwatch.service.state.store import Store
from somwatch.service.uploads import Uploads
from somwatch.settings.config import Config
from somwatch.settings.service import ServeSettings

log = logging.getLogger(__name__)

WATCH_SECONDS = 1.0
_FILES_WATCHED_A_SECOND = 1000
_TURNS_BEFORE_A_RETRY = 5


class Daemon:
    def __init__(self, plan: Plan, load: Callable[[], Config], store: Store, clock: Clock) -> None:
        self.plan = plan
        self.clock = clock
        self.fleet = Fleet(plan.catalog, store.take_states(), clock(), plan.partitioned)
        self.engine = Engine(self.fleet, store, clock)
        self.feeds = Feeds(self.engine, store.daemon_id)
        self.archive = Archive(store.folder)
        self.url = ""
        """Where it listens, once it does."""
        self.uploads = Uploads()
        self.refused = Counter(dict.fromkeys((401, 403, 408, 413, 503), 0))
        self.reload_problems: list[str] = []
        self.reloaded_at = 0
        self.tls = plan.tls
        self._load = load
        self._config_problem: str | None = None
        self._files_problem: str | None = None
        self._reloading = asyncio.Lock()
        self._report()

    @property
    def settings(self) -> ServeSettings:
        return self.plan.catalog.config.serve

    @property
    def page_url(self) -> str:
        return (self.settings.external_url or self.url).rstrip("/") + "/"

    def decisions(self) -> Decisions:
        catalog = self.plan.catalog
        return Decisions(catalog.config, Served.of(catalog).stranded)

    async def reload(self) -> list[str]:
        """Read the config and the models again, and return what is wrong with them.

        A bad config changes nothing. A bad model changes nothing for its machines.
        """
        async with self._reloading:
            try:
                plan = await asyncio.to_thread(lambda: build_plan(self._load(), self.plan.catalog))
                plan.catalog.require_a_model()
                self._refuse_what_needs_a_restart(plan)
                if tls := plan.catalog.config.serve.tls:
                    load_certificate(tls, into=self.tls)
            except (InputError, OSError) as error:
                self._config_problem = str(error)
            else:
                self._config_problem = self._files_problem = None
                self._swap(plan)
                await self.feeds.switch_to(plan.feeds)
            return self._report()

    async def watch_models(self) -> None:
        """Reload model files that have changed and then been left alone for a moment.

        While anything is wrong it tries again now and then, since the cause may have passed.
        """
        before = tried = self.plan.catalog.stamps
        for turn in itertools.count(1):
            # Looking at thousands of files every second would take a tenth of the core.
            rest = len(before) / _FILES_WATCHED_A_SECOND if before == tried else 0
            await asyncio.sleep(max(WATCH_SECONDS, rest))
            try:
                stamps = await asyncio.to_thread(stamp_files, self.plan.catalog.config)
            except OSError as error:
                self._files_problem = str(error)
                self._report()
                continue
            settled, before = stamps == before, stamps
            troubled = self._files_problem or self.plan.catalog.failures
            if settled and (stamps != tried or (troubled and turn % _TURNS_BEFORE_A_RETRY == 0)):
                tried = stamps
                await self.reload_models()

    async def vet_models(self) -> None:
        """Check replaced model files whenever models, ledgers or the number of machines change."""
        checked: tuple[Catalog | None, int] = None, 0
        while True:
            catalog, fleet = self.plan.catalog, self.fleet
            if catalog is not checked[0] or len(fleet.machines) != checked[1]:
                checked = catalog, len(fleet.machines)
                found = await check_replacements(catalog, list(fleet.machines), self.archive)
                for name in found.keys() - fleet.objections.keys():
                    log.warning(
                        "%s: its new model file is suspect. %s", name, " ".join(found[name])
                    )
                fleet.objections = found
            await asyncio.sleep(WATCH_SECONDS)

    async def reload_models(self) -> None:
        async with self._reloading:
            old = self.plan.catalog
            try:
                new = await asyncio.to_thread(build_catalog, old.config, old)
            except (InputError, OSError) as error:
                self._files_problem = str(error)
            else:
                self._files_problem = None
                if (new.stamps, new.failures) != (old.stamps, old.failures):
                    self._swap(replace(self.plan, catalog=new))
            self._report()

    def _swap(self, plan: Plan) -> None:
        self.plan = plan
        self.fleet.configure(plan.catalog, self.clock())
        self.engine.commit()  # events may have changed, and the API reads them from the disk
        log.info("Reloaded: watching %s", counted(len(self.fleet.machines), "machine"))

    def _refuse_what_needs_a_restart(self, plan: Plan) -> None:
        old, new = self.settings, plan.catalog.config.serve
        changed = {
            "Changing `serve.listen`": old.listen != new.listen,
            "Changing `serve.state_dir`": old.state_dir != new.state_dir,
            "Switching `serve.tls` on or off": (old.tls is None) != (new.tls is None),
            "Adding or removing Kafka": self.plan.partitioned != plan.partitioned,
        }
        for what in (what for what, differs in changed.items() if differs):
            raise InputError(f"{what} takes a restart. The reload has changed nothing.")

    def _report(self) -> list[str]:
        known = self.reload_problems
        problems = [self._config_problem, self._files_problem, *self.plan.catalog.failures.values()]
        self.reload_problems = [problem for problem in problems if problem]
        for problem in self.reload_problems:
            if problem not in known:
                log.error("%s", problem)
        if not self.reload_problems:
            self.reloaded_at = self.clock()
        return self.reload_problems
