"""Switching a machine to a retrained model, and back."""

from dataclasses import replace

from somwatch.detect import Model
from somwatch.errors import Conflict
from somwatch.lifecycle.decisions import Decisions
from somwatch.lifecycle.guard import EventArchive, change_model
from somwatch.lifecycle.versions import Promotion
from somwatch.modelfile import save_model

_MOST_PROMOTIONS = 10


def promote(
    decisions: Decisions,
    archive: EventArchive,
    machine: str,
    candidate: Model,
    now: int,
    *,
    force: bool,
) -> Model:
    decisions.require_sharing()
    with change_model(decisions, archive, machine, force=force) as change:
        own, versions, ledger = change.own_model, change.versions, change.ledger
        # By force, the user's own file may be promoted: that vouches for a replacement.
        if candidate.id == versions.base(own, ledger).id and (ledger.promotion(own) or not force):
            return change.running
        candidate = replace(candidate, parent_id=change.running.id)
        ledger.promotions.append(Promotion(candidate.id, own.id, now))
        del ledger.promotions[:-_MOST_PROMOTIONS]
        model = change.apply(versions.taught(candidate, ledger), is_retrained=True)
        save_model(candidate, versions.file_of(candidate.id))
    return model


def promoted_id(decisions: Decisions, machine: str) -> str | None:
    promotion = decisions.versions(machine).read().promotion(decisions.own_model(machine))
    return promotion.model_id if promotion else None


def roll_back(decisions: Decisions, archive: EventArchive, machine: str, *, force: bool) -> Model:
    with change_model(decisions, archive, machine, force=force) as change:
        if (promotion := change.ledger.promotion(change.own_model)) is None:
            raise Conflict(
                f'No model is promoted for "{machine}". '
                "To take back a verdict, run: somwatch verdict EVENT --undo"
            )
        change.ledger.promotions.remove(promotion)
        return change.apply(change.derive_model())
