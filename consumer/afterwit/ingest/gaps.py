"""What was missed in input that looks like an agent's, and what to change so that it is read."""

import logging
import time
from typing import Final, Literal, NamedTuple

_log = logging.getLogger(__name__)

GapKind = Literal[
    "no_turn",
    "unknown_dialect",
    "unknown_calls",
    "unknown_content",
    "hidden_results",
    "logs_without_spans",
    "unknown_scale",
]

_MOST_SOURCES: Final = 100
_WARNING_SECONDS: Final = 3600
_CAPTURE: Final = (
    "Turn on its content capture, and send its logs too; for the official instrumentations set "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
)
_TEXTS: Final[dict[GapKind, tuple[str, str]]] = {
    "no_turn": (
        "recorded model calls or tools that belong to no agent run, so they gave no turn",
        "If they are an agent's, put one span around each run, with gen_ai.operation.name=invoke_agent",
    ),
    "unknown_dialect": (
        "wrote spans that look like an agent's, with attributes that afterwit does not know",
        "Switch it to the GenAI conventions or OpenInference; docs/connecting.md lists what is read",
    ),
    "unknown_calls": ("recorded tool calls that could not be read, so failures may be missing", _CAPTURE),
    "unknown_content": (
        "recorded content that could not be read, so its turns count as unexamined",
        "Their `unread` names it; docs/connecting.md lists what is read",
    ),
    "unknown_scale": (
        "is a score whose scale and direction are not known, so it is not used as feedback",
        "To use it, give --score NAME=WORST..BEST, such as stars=1..5 or toxicity=1..0",
    ),
    "hidden_results": (
        "left out the results of tools, so failures that show only in a result are missing",
        f"{_CAPTURE}. If it has none, instrument the model's client as well",
    ),
    "logs_without_spans": (
        "sent logs whose spans did not come with them",
        "Export traces as well as logs to afterwit, or name both files",
    ),
}


class Gap(NamedTuple):
    """`source` names the instrumentation or score. It is from the trace, so it is shown redacted."""

    kind: GapKind
    source: str

    @property
    def message(self) -> str:
        return f"{self.source or 'an unnamed instrumentation'} {_TEXTS[self.kind][0]}"

    @property
    def fix(self) -> str:
        return f"{_TEXTS[self.kind][1]}."


class GapLog:
    """Warns of each gap once an hour."""

    def __init__(self) -> None:
        self._next_warning: dict[Gap, float] = {}

    def warn(self, gap: Gap) -> None:
        if gap not in self._next_warning and len(self._next_warning) >= _MOST_SOURCES:
            gap = Gap(gap.kind, "another instrumentation")
        if time.monotonic() >= self._next_warning.get(gap, 0):
            self._next_warning[gap] = time.monotonic() + _WARNING_SECONDS
            _log.warning("%s. %s", gap.message, gap.fix, extra={"gap": gap.kind})
