"""From one machine's readings, whenever and however they come, to its detector."""

from somwatch.service.live.intake.intake import Intake

__all__ = ["Intake"]
