"""What a user's word on an alarm or a repair makes of a model."""

from somwatch.train.feedback.accepting import accept
from somwatch.train.feedback.incidents import Incident, is_quiet, silences
from somwatch.train.feedback.rebaselining import rebaseline

__all__ = ["Incident", "accept", "is_quiet", "rebaseline", "silences"]
