"""Scores for candidates, and their maximiser. Shapes: c candidates, b black boxes, m objectives, s draws."""

from torchbo.errors import ConfigError, require_known
from torchbo.objectives import Goals

ACQUISITIONS = {
    "qei": "qei:ExpectedImprovement",
    "pi": "pi:ProbabilityOfImprovement",
    "ucb": "ucb:ConfidenceBound",
    "thompson": "thompson:Thompson",
    "kg": "kg:KnowledgeGradient",
    "qehvi": "qehvi:HypervolumeImprovement",
    "parego": "parego:ParEGO",
    "pesmoc": "pesmoc:entropy_search",
}
ONE_OBJECTIVE = ("qei", "pi", "ucb", "thompson", "kg", "hedge", "pesmoc")
SEVERAL_OBJECTIVES = ("qehvi", "parego", "pesmoc")
MOST_HYPERVOLUME_OBJECTIVES = 4  # beyond it, the boxes of a front are too many to integrate over
NOT_IN_LOG_FORM = ("thompson", "hedge", "pesmoc")  # so a belief's log density cannot be added to them


def choose_acquisition(name: str, goals: Goals, beliefs: bool = False) -> str:
    """Resolves `auto`, and refuses an acquisition that cannot serve the goals. Loads no torch."""
    require_known("acquisition", name, ("auto", *ACQUISITIONS, "hedge"))
    m = len(goals.objectives)
    usable = ONE_OBJECTIVE if m == 1 else SEVERAL_OBJECTIVES[m > MOST_HYPERVOLUME_OBJECTIVES :]
    need = "one objective" if m == 1 else f"{m} objectives"
    if goals.groups:
        usable, need = ("pesmoc",), "groups"
    if beliefs:
        usable, need = tuple(each for each in usable if each not in NOT_IN_LOG_FORM), f"{need} and beliefs"
    if not usable:
        raise ConfigError("beliefs cannot be combined with groups. Remove one or the other.")
    if name not in ("auto", *usable):
        raise ConfigError(f"acquisition={name} does not work with {need}. Use auto, or one of: {', '.join(usable)}.")
    if name != "auto":
        return name
    # From three objectives on, ParEGO finds as good a front in a fraction of the time.
    return "parego" if m > 2 and "parego" in usable else usable[0]
