"""Scores for candidates, and their maximiser. Shapes: c candidates, b black boxes, m objectives, s draws."""

from torchbo.errors import ConfigError, require_known
from torchbo.objectives import Goals

ONE_OBJECTIVE, SEVERAL_OBJECTIVES, ANY = ("qei",), ("qehvi", "parego"), ("pesmoc",)
MOST_HYPERVOLUME_OBJECTIVES = 4  # beyond it, the boxes of a front are too many to integrate over


def choose_acquisition(name: str, goals: Goals) -> str:
    """Resolves `auto`, and refuses an acquisition that cannot serve the goals. Loads no torch."""
    require_known("acquisition", name, ("auto", *ONE_OBJECTIVE, *SEVERAL_OBJECTIVES, *ANY))
    m = len(goals.objectives)
    if goals.groups:
        usable, need = ANY, "groups"
    elif m == 1:
        usable, need = ONE_OBJECTIVE + ANY, "one objective"
    else:
        usable, need = SEVERAL_OBJECTIVES[m > MOST_HYPERVOLUME_OBJECTIVES :] + ANY, f"{m} objectives"
    if name not in ("auto", *usable):
        raise ConfigError(f"acquisition={name} does not work with {need}. Use {' or '.join(usable)}, or auto.")
    return usable[0] if name == "auto" else name
