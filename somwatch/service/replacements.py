"""A model file that has been replaced gets the check that a promotion gets, as an alert.

The state folder keeps a copy of each file as it last passed, so it makes no difference whether
the daemon was running at the time.
"""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

from somwatch.detect import Model
from somwatch.errors import InputError
from somwatch.files import write_atomically
from somwatch.lifecycle.catalog import Catalog, stamp
from somwatch.lifecycle.guard import Guard
from somwatch.lifecycle.versions import Versions
from somwatch.modelfile import SUFFIX, load_model, save_model
from somwatch.service.state.archive import Archive

log = logging.getLogger(__name__)


async def check_replacements(
    catalog: Catalog, machines: Iterable[str], archive: Archive
) -> dict[str, list[str]]:
    """What speaks against each machine's model file, for those where anything does."""
    folder = archive.folder / "trusted"
    users: dict[Path | None, list[str]] = {}
    for machine in machines:
        users.setdefault(catalog.path_for(machine), []).append(machine)
    # Each is named after its file and its model's id, so that few need to be opened.
    copies = {copy.stem.partition("-")[0]: copy for copy in folder.glob(f"*{SUFFIX}")}
    found: dict[str, list[str]] = {}
    for path, model in catalog.models.items():
        key = blake2b(bytes(path.absolute()), digest_size=8).hexdigest()
        old, new = copies.get(key), folder / f"{key}-{model.id}{SUFFIX}"
        if old == new:
            continue
        trusted = await asyncio.to_thread(_load_copy, old) if old else None
        against = {}
        for name in users.get(path, ()):
            if trusted and (
                some := await asyncio.to_thread(_check, catalog, name, trusted, archive)
            ):
                against[name] = some
        if not against and (trusted is None or path in users):  # else it waits for a machine
            await asyncio.to_thread(_keep_copy, catalog, path, new, old)
        found |= against
    return found


def _load_copy(path: Path) -> Model | None:
    try:
        return load_model(path)
    except (InputError, OSError) as error:
        log.warning("A new model file goes unchecked: %s", error)
        return None


def _keep_copy(catalog: Catalog, source: Path, copy: Path, earlier: Path | None) -> None:
    try:
        copy.parent.mkdir(exist_ok=True)  # but not the state folder, which may have been moved
        if content := _as_loaded(catalog, source):
            with write_atomically(copy) as stream:
                stream.write(content)
        else:
            save_model(catalog.models[source], copy)
        if earlier:
            earlier.unlink()
    except (InputError, OSError) as error:
        log.warning("A model file's copy cannot be kept: %s", error)


def _as_loaded(catalog: Catalog, path: Path) -> bytes | None:
    """The file, if it still holds the model in use. Copying takes a tenth of the time of saving."""
    with suppress(OSError):
        content = path.read_bytes()
        if path not in catalog.failures and stamp(path) == catalog.stamps[path]:
            return content
    return None


def _check(catalog: Catalog, machine: str, trusted: Model, archive: Archive) -> list[str]:
    versions = Versions(catalog.config.serve, machine)
    own, running = catalog.own_model(machine), catalog.model_for(machine)
    try:
        ledger = versions.read()
        if not (own and running) or ledger.promotion(own):  # which has been checked, or forced
            return []
        before = versions.taught(versions.base(trusted, ledger), ledger)
        guard = Guard(versions, ledger, archive, before, lambda: catalog.verdicts)
        return guard.find_objections(running, is_retrained=True)
    except (InputError, OSError) as error:
        return [f"It cannot be checked: {error}"]
