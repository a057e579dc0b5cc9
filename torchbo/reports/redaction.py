"""Keeps credentials out of a report, which gets passed around. They turn up in commands and in tracebacks."""

import os
import re
from collections.abc import Collection, Iterator
from typing import Any

HIDDEN = "***"
# A name that ends like a credential's: `wandb.api_key` and `HF_TOKEN`, but not `max_tokens` or `pad_token`.
_NAME = (
    r"(?:(?<!pad_)(?<!eos_)(?<!bos_)(?<!unk_)(?<!cls_)(?<!sep_)(?<!mask_)(?<!per_)token|secret|passw(?:or)?d|passphrase"
    r"|credentials?|authorization|(?:api|access|secret|private|auth|license|wandb)[_.-]?key)"
)
_IS_SECRET = re.compile(rf"{_NAME}$", re.IGNORECASE)
_ASSIGNED = re.compile(
    rf"""({_NAME}["']?(?:=|: ?|\s=\s)(?:Bearer\s|Basic\s)?)("[^"\n]*"|'[^'\s]+'|[^\s'"]+)""", re.IGNORECASE
)
_IN_URL = re.compile(r"(://[^\s/:@]*:)[^\s/]+(?=@)")
_SHORTEST = 6  # a shorter value would be found by chance


class Redactor:
    def __init__(self, notes: dict[str, Any], parameters: Collection[str]) -> None:
        """`notes` are the study's, which hold the app's config. What is searched over is no secret."""
        self._known = sorted({*_secrets(notes), *_secrets(dict(os.environ))}, key=len, reverse=True)
        self._parameters = tuple(parameters)

    def __call__(self, text: str) -> str:
        for secret in self._known:
            text = text.replace(secret, HIDDEN)
        return _ASSIGNED.sub(self._hide, _IN_URL.sub(rf"\1{HIDDEN}", text))

    def _hide(self, match: re.Match[str]) -> str:
        name = re.split(r"[\s'\"+]", match.string[: match.end(1) - 1][-200:])[-1]
        return match[0] if name in self._parameters else match[1] + HIDDEN


def _secrets(value: Any, name: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _secrets(item, str(key))
    elif isinstance(value, list):
        for item in value:
            yield from _secrets(item, name)
    elif _IS_SECRET.search(name) and len(str(value)) >= _SHORTEST:
        yield str(value)
