"""The titles and texts of rule-written judgments: the detectors' own, and those of `advice.toml`."""

import re
import tomllib
from importlib.resources import files
from typing import Final

from afterwit.contracts.reflection import Category
from afterwit.mining.detectors import DETECTORS
from afterwit.mining.detectors.detector import Advice

_TEXTS = tomllib.loads(files(__package__).joinpath("advice.toml").read_text(encoding="utf-8"))

FOR_FAILURES: Final = {name: Advice(category=name, **texts) for name, texts in _TEXTS["failures"].items()}
FOR_WORDINGS: Final = {texts.pop("wording"): Advice(**texts) for texts in _TEXTS["wordings"]}
FOR_SIGNALS: Final = {
    **{name: detector.advice for name, detector in DETECTORS.items() if detector.advice},
    **{name: Advice(**texts) for name, texts in _TEXTS["signals"].items()},
}
CLEAN: Final = Advice(**_TEXTS["clean"])
FOR_LESSONS: Final[dict[str, str]] = _TEXTS["lessons"]


def advice_for(category: Category, pattern: str = "") -> Advice:
    """For a failed call or check: the closest that its error's pattern allows."""
    for wording, closer in FOR_WORDINGS.items() if pattern else ():
        if closer.category == category and re.search(wording, pattern, re.IGNORECASE):
            return closer
    return FOR_FAILURES.get(category, FOR_FAILURES["tool_error"])
