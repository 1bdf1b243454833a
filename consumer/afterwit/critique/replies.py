"""Turns a model's reply, which is untrusted, into a critique that may be published."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import chain
from typing import Any, get_args

from afterwit.contracts.critique import Critique
from afterwit.contracts.events import CALL_COMPLETED, CALL_FAILED
from afterwit.contracts.reflection import Category, FailureMode, ProposedChange, Scope, TurnVerdict
from afterwit.critique.causes import cause_of, got_past_trouble, screened
from afterwit.critique.injection import repeats_instruction
from afterwit.critique.prompt import wording
from afterwit.critique.prompt.data_lines import data_line
from afterwit.critique.prompt.salience import by_salience, key_events, knowing_secrets_of
from afterwit.critique.reuse import users_words
from afterwit.critique.rules import propose
from afterwit.mining import MinedTurn
from afterwit.mining.advice import FOR_SIGNALS
from afterwit.text.redaction import Redactor
from afterwit.text.safeguards import weakens_safeguard
from afterwit.text.tool_names import LONGEST_NAME
from afterwit.text.values import objects_in
from afterwit.turns.turn import Turn

MAX_LENGTHS = {"rationale": 1200, "what": 400, "why": 600, "how": 800, "impact_assessment": 600}
MAX_EVIDENCE = 20

_MAX_REPLY = 100_000
_STEP = re.compile(r"(?:steps? ?|#)?(-?\d{1,19})\b", re.IGNORECASE)
_PLACEHOLDER = re.compile(
    r"<[^<>]*>|\[[^\[\]]*\]|\{[^:]*\}|(?:string|str|text|todo|tbd|placeholder|null|lorem ipsum.*)"
    r"|(?:your|insert) [\w ]{1,40} here"
)
_NOTHING = frozenset({"n/a", "none", "unknown"})


class InvalidReply(Exception):
    """The reply holds no usable critique. `problem` holds none of its text, and suits a repair request."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem


class UnsafeReply(Exception):
    """The critique must be withheld. `problem` holds none of its text."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem


def extract_json(text: str) -> Iterator[dict[str, Any]]:
    """The outermost whole JSON objects in a text, be they bare, in a fence or in prose."""
    text = text[:_MAX_REPLY]
    # A draft is no answer.
    return objects_in(text.partition("</think>")[2] if text.lstrip().startswith("<think>") else text)


def read_critique(reply: str, mined: MinedTurn, redactor: Redactor, prompt: str = "") -> Critique:
    """Raises `InvalidReply` or `UnsafeReply`. Of several valid objects the last counts, as the final word."""
    document, texts = _last_valid(reply)
    key = key_events(mined)
    redactor = knowing_secrets_of(mined, key, redactor)
    shown = {name: redactor.clip(text, MAX_LENGTHS[name]) for name, text in texts.items()}
    # Redacting hides an address that gives a proposal away, and clipping can take off its "never".
    for version in [texts] if shown == texts else [texts, shown]:
        for name, text in version.items():
            if weakens_safeguard(text):
                raise UnsafeReply(f"{name} proposes to weaken a safeguard")
    events = (mined.turn.events[index] for index in by_salience(mined, key))
    ends = (event for event in events if event.operation in (CALL_COMPLETED, CALL_FAILED))
    results = (value for event in ends for value in (event.result, event.error, event.text))
    named = document.get("cause")
    named = _printable(named[:400]) if isinstance(named, str) else ""
    comment = mined.feedback and mined.feedback.comment
    if repeats_instruction([*texts.values(), named], chain([comment], results)):
        raise UnsafeReply("it repeats an instruction found in a tool result or in feedback")
    is_known = data_line({"cause": named}) in prompt
    if str(document.get("failure_mode")).lower() == "none" and not (is_known or got_past_trouble(mined)):
        named = ""  # By the model's own word a failed call is the cause, and that has its issue.
    # Without its instructions, the agent's everyday subject could not be told from one user's.
    private = users_words(named, mined) if named and not is_known and mined.turn.instructions else []

    change = document.get("proposed_change")
    change = change if isinstance(change, dict) else {}
    by_rules = propose(mined)
    shown = dict(by_rules) | dict(by_rules.proposed_change) | shown
    critique = Critique(
        rationale=shown["rationale"],
        proposed_change=by_rules.proposed_change,
        impact_assessment=shown["impact_assessment"],
        evidence=_real_steps(document.get("evidence", change.get("evidence")), mined.turn),
        verdict=_choice(document.get("verdict"), TurnVerdict),
        failure_mode=_choice(document.get("failure_mode"), FailureMode),
        cause=screened(redactor.text(named), prompt, private),
        tool=_real_tool(document.get("tool"), mined, redactor),
    )
    cause = cause_of(mined, critique)
    usual = FOR_SIGNALS[cause.name] if cause else by_rules.proposed_change
    category = _choice(change.get("category"), Category)
    proposed = ProposedChange(
        what=shown["what"],
        why=shown["why"],
        how=shown["how"],
        category=usual.category if category in (None, "other") else category,
        scope=_choice(change.get("scope"), Scope) or usual.scope,
    )
    evidence = critique.evidence or ([] if cause else by_rules.evidence)
    return critique.model_copy(update={"proposed_change": proposed, "evidence": evidence})


def _last_valid(reply: str) -> tuple[dict[str, Any], dict[str, str]]:
    problem = "it holds no whole JSON object with rationale, proposed_change and impact_assessment"
    for outer in reversed(list(extract_json(reply))):
        for document in (outer, *outer.values()):  # Some models wrap it: {"critique": {…}}.
            if isinstance(document, dict) and ("rationale" in document or "proposed_change" in document):
                try:
                    return document, _texts(document)
                except InvalidReply as invalid:
                    problem = invalid.problem
    raise InvalidReply(problem if reply.strip() else "it is empty")


def _texts(document: dict[str, Any]) -> dict[str, str]:
    """A turn that passed needs no proposal: refusing such replies would drop good turns from the audit."""
    has_passed = _choice(document.get("verdict"), TurnVerdict) == "passed"
    change = document.get("proposed_change")
    if not (isinstance(change, dict) or has_passed):
        raise InvalidReply("proposed_change must be an object with what, why and how")
    given = document | change if isinstance(change, dict) else document
    try:
        return {name: _text(name, given.get(name)) for name in MAX_LENGTHS}
    except InvalidReply:
        if not has_passed:
            raise
        return {"rationale": _text("rationale", document.get("rationale"))}


def _text(name: str, value: object) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = " ".join(value)
    if not isinstance(value, str):
        raise InvalidReply(f"{name} is missing or is not text")
    # Twice the length, so that redaction sees the whole of a secret that lies across the cut.
    text = _printable(value[: 2 * MAX_LENGTHS[name]])
    if not any(map(str.isalnum, text)):
        raise InvalidReply(f"{name} is empty")
    if _is_placeholder(name, text.lower()):
        raise InvalidReply(f"{name} holds a placeholder, not your own words")
    return text


def _printable(text: str) -> str:
    """One line, without control or invisible characters, which could hide words from a reviewer."""
    return "".join(
        character for character in " ".join(text.split()) if unicodedata.category(character)[0] != "C"
    ).strip()


def _is_placeholder(name: str, text: str) -> bool:
    bare = text.rstrip(".")
    return (
        bool(_PLACEHOLDER.fullmatch(bare))
        or bare.replace(" ", "_") == name
        or (bare.count(" ") >= 2 and bare in wording("rules").lower())
        or (name in ("rationale", "what") and bare in _NOTHING)
    )


def _choice(value: object, choices: Any) -> Any:
    word = value.strip().lower().replace(" ", "_").replace("-", "_") if isinstance(value, str) else None
    return word if word in get_args(choices) else None


def _real_tool(named: object, mined: MinedTurn, redactor: Redactor) -> str | None:
    """Only a tool that the turn called or was given: it goes into a signature, and wording must not."""
    tools = [*(tool.name for tool in mined.turn.declared_tools), *(call.tool for call in mined.calls)]
    tool = {name.casefold(): name for name in tools}.get(str(named).strip(" `()").casefold())
    return tool and redactor.clip(tool, LONGEST_NAME)


def _real_steps(evidence: object, turn: Turn) -> list[int]:
    named = set()
    for item in evidence[:1000] if isinstance(evidence, list) else [evidence]:
        step = item.get("step") if isinstance(item, dict) else item
        if isinstance(step, str) and (match := _STEP.match(step)):
            named.add(int(match[1]))
        elif type(step) is int or (type(step) is float and step.is_integer()):
            named.add(int(step))
    return sorted(named.intersection(map(turn.step_of, range(len(turn.events)))))[:MAX_EVIDENCE]
