"""The texts of rule-written judgments, as read from `advice.toml`."""

import tomllib
from importlib.resources import files
from typing import Final, NamedTuple

from afterwit.contracts.reflection import Category, Scope


class Advice(NamedTuple):
    category: Category
    scope: Scope
    rationale: str
    what: str
    why: str
    how: str
    impact: str


_TEXTS = tomllib.loads(files(__package__).joinpath("advice.toml").read_text(encoding="utf-8"))

FOR_FAILURES: Final = {name: Advice(category=name, **texts) for name, texts in _TEXTS["failures"].items()}
FOR_WORDINGS: Final = {
    texts["wording"]: Advice(*(texts[field] for field in Advice._fields)) for texts in _TEXTS["wordings"]
}
FOR_SIGNALS: Final = {name: Advice(**texts) for name, texts in _TEXTS["signals"].items()}
CLEAN: Final = Advice(**_TEXTS["clean"])
FOR_LESSONS: Final[dict[str, str]] = _TEXTS["lessons"]
