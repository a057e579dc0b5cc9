"""The stated limits. Past them a proposal would take minutes or exhaust memory, so they are refused at once."""

from torchbo.errors import ConfigError

LIMITS = {
    "parameters": (1_000, "Fix some of them."),
    "unordered choices in all": (10_000, "Use Int or Ordinal where values have an order."),
    "objectives": (16, "Turn some into constraints."),
    "constrained metrics": (64, "Combine some into one."),
    "trials in one ask": (10_000, "Ask several times."),
    "rows in a pool": (2_000_000, "Use a sample of it."),
}


def require_within(what: str, count: int) -> None:
    most, remedy = LIMITS[what]
    if count > most:
        raise ConfigError(f"{count:,} {what} are too many: the limit is {most:,}. {remedy}")
