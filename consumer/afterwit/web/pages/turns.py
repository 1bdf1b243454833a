"""The lists of turns, one turn, and marking it as passed or failed."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from afterwit.contracts.events import FEEDBACK
from afterwit.contracts.lessons import Example
from afterwit.contracts.reflection import Reflection
from afterwit.contracts.turns import TurnQuery
from afterwit.learning.history import NotFound, Refused
from afterwit.learning.issues.catalog import issue_detail
from afterwit.learning.issues.examples import trace_link
from afterwit.learning.learn import give_feedback
from afterwit.learning.stored_text import redactor
from afterwit.learning.turns.catalog import turn_detail, turn_page, turn_reflection, turns_by_agent
from afterwit.runtime.publishing import feedback_record
from afterwit.turns.events import encode_event
from afterwit.web.pages.visit import PAGE_SIZE, Redirect, Rendering, Visit, address
from afterwit.web.timeline import ShownCall, call_behind, history_of, repairs_of, timeline_of

_ISSUES_NAMED = 10


class _TurnsQuery(TurnQuery):
    show: Literal["latest", "failed", "worth_a_look"] = "worth_a_look"


class _Round(BaseModel):
    """A walk through the turns that are worth a look. `place` counts those that were skipped."""

    agent: str | None = None
    place: int | None = Field(None, ge=0, le=10**9)
    marked: str | None = None


class _Mark(BaseModel):
    by: str
    action: Literal["passed", "failed"]
    comment: str = ""


class ShownExample(NamedTuple):
    """An example of an issue, with its turn and the call that shows the issue, where those are kept."""

    example: Example
    turn: Reflection | None
    call: ShownCall | None
    trace_url: str | None


def show_list(visit: Visit) -> Rendering:
    store, asked = visit.store, visit.asked(_TurnsQuery)
    if not visit.query.get("show") and (asked.search or asked.issue):
        asked.show = "latest"
    page = turn_page(store, asked.model_copy(update={"limit": PAGE_SIZE}))
    issue = issue_detail(store, asked.issue) if asked.issue else None
    context = {"asked": asked, "turns": page.turns, "total": page.total, "traffic": turns_by_agent(store)}
    return Rendering("turns.html", context | {"issue": issue, "marked": _marked(visit)})


def show_next(visit: Visit) -> Redirect:
    walk = visit.asked(_Round)
    query = TurnQuery(show="worth_a_look", agent=walk.agent, limit=1, offset=walk.place or 0)
    if not (turns := turn_page(visit.store, query).turns):
        return Redirect(address("turns", agent=walk.agent, marked=walk.marked))
    return Redirect(address("turns", turns[0].reflection_id, **dict(walk) | {"place": walk.place or 0}))


def show_one(visit: Visit) -> Rendering:
    detail = turn_detail(visit.store, visit.id)
    turn, whole = detail.reflection, detail.transcript
    steps = whole.steps if whole else None
    return Rendering(
        "turn.html",
        {
            "turn": turn,
            "detail": detail,
            "timeline": timeline_of(turn, steps),
            "earlier": history_of(whole.history) if whole and whole.history else [],
            "repairs": repairs_of(turn, steps),
            "issues": [issue_detail(visit.store, key) for key in detail.issue_ids[:_ISSUES_NAMED]],
            "trace_url": trace_link(visit.settings.trace_url, turn.telemetry_ref.trace_id),
            "walk": visit.asked(_Round),
            "marked": _marked(visit),
        },
    )


def mark(visit: Visit) -> Redirect:
    form, walk = _Mark.model_validate(visit.form), visit.asked(_Round)
    turn = turn_reflection(visit.store, visit.id)
    event = {
        "operation": FEEDBACK,
        "trace_id": turn.telemetry_ref.trace_id,
        "timestamp": time.time(),
        "passed": form.action == "passed",
        "by": form.by,
        "comment": form.comment.strip() or None,
    }
    key = turn.reflection_id
    if give_feedback(visit.store, feedback_record(encode_event(event), redactor()), key) != "joined":
        raise Refused("this turn has left the window, so feedback on it counts toward nothing")
    if walk.place is None:
        return Redirect(address("turns", key, marked=key), (key, 0))
    return Redirect(address("next-turn", **dict(walk) | {"marked": key}), (key, 0))


def cases_of(
    visit: Visit, examples: Sequence[Example], signature: str, tool: str | None
) -> list[ShownExample]:
    """Those that show the most come first."""
    cases = []
    for example in examples:
        turn = None
        with suppress(NotFound):
            turn = turn_reflection(visit.store, example.reflection_id)
        call = call_behind(turn, signature, example.error, tool) if turn else None
        cases.append(
            ShownExample(example, turn, call, trace_link(visit.settings.trace_url, example.trace_id))
        )
    return sorted(
        cases, key=lambda case: (not (case.turn and case.turn.excerpt), not (case.call and case.call.worked))
    )


def _marked(visit: Visit) -> Reflection | None:
    """The turn that was marked a moment ago."""
    if reflection_id := visit.query.get("marked"):
        with suppress(NotFound):
            turn = turn_reflection(visit.store, reflection_id)
            return turn if turn.feedback else None
    return None
