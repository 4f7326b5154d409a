"""How the command line spells the keywords that the library's messages name."""

import re
import shlex
from collections.abc import Mapping

_RENAMED = {"sample_weight": "weight", "params": "param", "coef0": "c"}


def as_flag(name: str, value: object) -> str:
    """What to type for `name=value`. The value `...` asks for the flag alone."""
    flag = _RENAMED.get(name, name).replace("_", "-")
    if isinstance(value, bool) or value is ...:
        return f"--{flag}" if value else f"--no-{flag}"
    if isinstance(value, Mapping):
        value = [f"{key}={item}" for key, item in value.items()]
    values = value if isinstance(value, list | tuple) else [value]
    return " ".join(f"--{flag} {_quoted(str(item))}" for item in values)


def _quoted(word: str) -> str:
    """Double quotes work in every shell, Windows' included, unless the shell would expand what is inside."""
    if re.fullmatch(r"[\w.,:=+/-]+", word):
        return word
    return shlex.quote(word) if re.search(r'["$`\\!]', word) else f'"{word}"'
