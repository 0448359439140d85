"""How often a defect is struck, from a bearing's geometry."""

from math import cos, radians

from somwatch.settings.vibration import BearingSettings


def defect_frequencies(bearing: BearingSettings, rpm: float) -> dict[str, float]:
    """In Hz, for an inner race that turns with the shaft in a fixed outer race."""
    shaft = rpm / 60
    slenderness = bearing.ball_diameter / bearing.pitch_diameter
    ratio = slenderness * cos(radians(bearing.contact_angle))
    cage = shaft * (1 - ratio) / 2
    return {
        "outer_race": bearing.balls * cage,
        "inner_race": bearing.balls * (shaft - cage),
        # Twice the spin frequency: a flaw on a ball strikes both races in each turn.
        "ball": shaft * (1 - ratio**2) / slenderness,
        "cage": cage,
    }
