"""Pydantic models of everything on the wire, and the closed lists that their fields draw on."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from afterwit.contracts.critique import Critique
    from afterwit.contracts.dead_letter import CAUSES, DeadLetter
    from afterwit.contracts.events import TraceEvent
    from afterwit.contracts.excerpt import Excerpt, ExcerptCall, ExcerptMessage
    from afterwit.contracts.feedback import Feedback, FeedbackRecord
    from afterwit.contracts.issues import (
        ExportedCase,
        Issue,
        IssueDetail,
        IssuePage,
        IssueState,
        WebhookMessage,
    )
    from afterwit.contracts.lessons import (
        Author,
        Basis,
        Change,
        Comparison,
        Effect,
        Example,
        GateTest,
        Group,
        Lesson,
        LessonDetail,
        LessonText,
        Recall,
        Status,
        TrendPoint,
        Trial,
        WorkedExample,
    )
    from afterwit.contracts.ranker import AgentRanker, Ranker
    from afterwit.contracts.reflection import (
        Audit,
        Category,
        Corrections,
        Cut,
        Failure,
        FailureMode,
        Finding,
        Loop,
        Outcome,
        Postmortem,
        ProposedChange,
        Reason,
        RecalledLessons,
        Recovery,
        Reflection,
        Scope,
        Signal,
        Source,
        Spent,
        TelemetryRef,
        TurnVerdict,
        Usage,
    )
    from afterwit.contracts.repair import Edit, Repair
    from afterwit.contracts.spans import CallResult, Ending, RequestedCall, Role, SpanEvent
    from afterwit.contracts.state import (
        STATE,
        AgentState,
        CritiqueState,
        Meter,
        SignatureState,
        SpendState,
        State,
    )

__all__ = [
    "CAUSES",
    "STATE",
    "AgentRanker",
    "AgentState",
    "Audit",
    "Author",
    "Basis",
    "CallResult",
    "Category",
    "Change",
    "Comparison",
    "Corrections",
    "Critique",
    "CritiqueState",
    "Cut",
    "DeadLetter",
    "Edit",
    "Effect",
    "Ending",
    "Example",
    "Excerpt",
    "ExcerptCall",
    "ExcerptMessage",
    "ExportedCase",
    "Failure",
    "FailureMode",
    "Feedback",
    "FeedbackRecord",
    "Finding",
    "GateTest",
    "Group",
    "Issue",
    "IssueDetail",
    "IssuePage",
    "IssueState",
    "Lesson",
    "LessonDetail",
    "LessonText",
    "Loop",
    "Meter",
    "Outcome",
    "Postmortem",
    "ProposedChange",
    "Ranker",
    "Reason",
    "Recall",
    "RecalledLessons",
    "Recovery",
    "Reflection",
    "Repair",
    "RequestedCall",
    "Role",
    "Scope",
    "Signal",
    "SignatureState",
    "Source",
    "SpanEvent",
    "SpendState",
    "Spent",
    "State",
    "Status",
    "TelemetryRef",
    "TraceEvent",
    "TrendPoint",
    "Trial",
    "TurnVerdict",
    "Usage",
    "WebhookMessage",
    "WorkedExample",
]

_MODULES = (
    *("reflection", "critique", "dead_letter", "events", "excerpt", "feedback", "repair"),
    *("lessons", "issues", "ranker", "spans", "state"),
)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """A model is built when its module loads, and most commands need only a few of the modules."""
        for each in _MODULES if name in __all__ else ():
            if hasattr(module := importlib.import_module(f".{each}", __name__), name):
                return getattr(module, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
