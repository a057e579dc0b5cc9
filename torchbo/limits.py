"""The stated limits. Past them a proposal would take minutes or exhaust memory, so they are refused at once."""

from torchbo.errors import ConfigError

LIMITS = {
    "parameters": (1_000, "Fix some of them."),
    "unordered choices in all": (10_000, "Use Int or Ordinal where values have an order."),
    "objectives": (16, "Turn some into constraints."),
    "constrained metrics": (64, "Combine some into one."),
    "trials in one ask": (10_000, "Ask several times."),
    "trials in one batch of a GP": (1_000, "Ask for fewer at once, or use strategy=es or moead."),
    "trials in one batch of pesmoc": (256, "Ask for fewer at once, or use another acquisition."),
    "trials in a study": (1_000_000, "Start from the best results and a sample of the rest, or leave n_trials out."),
    "results for surrogate()": (20_000, "It is an exact GP. Use predicted_front(), or a study of a sample."),
    "rows in a pool": (2_000_000, "Use a sample of it."),
}
# Failures with no success after which a study gives up. Where half the space crashes, that is 1 study in 256 at most.
HOPELESS_FAILURES = 8


def most(what: str) -> int:
    return LIMITS[what][0]


def require_within(what: str, count: int) -> None:
    if count > most(what):
        raise ConfigError(f"{count:,} {what} are too many: the limit is {most(what):,}. {LIMITS[what][1]}")
