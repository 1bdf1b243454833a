"""Words a finding as a lesson. Every text that it starts from is untrusted."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import islice, takewhile
from typing import NamedTuple, get_args

from afterwit.contracts.lessons import Author, Basis
from afterwit.contracts.reflection import ProposedChange, Reflection, Scope, Signal
from afterwit.critique import rules
from afterwit.learning.issues.filing import Sighting
from afterwit.learning.lessons.gate import MAX_TEXT, grounded, names
from afterwit.learning.lessons.wording.screening import is_fit_for_all, meets_a_gate
from afterwit.learning.stored_text import LONGEST_QUOTE, redactor
from afterwit.mining.advice import CLEAN, FOR_LESSONS
from afterwit.mining.signatures.blanking import BLANK
from afterwit.text.plain import plain_line, storable
from afterwit.text.safeguards import weakens_safeguard
from afterwit.text.values import ANSI

_LONGEST_READ = 4 * MAX_TEXT
_WORST_TO_BEST: tuple[Author, ...] = get_args(Author)
_ABOUT_REFLECTION = re.compile(r"\b(?:afterwit|reflections?|critique (?:prompt|model|pipeline)s?)\b", re.I)
_MOST_TRIED = 50
_NOTHING = Basis(kind="none")
# Of the other signals, the rules know too little to say more than "take care".
_SPECIFIC_SIGNALS = ("loop", "cycle", "false_success")
# An issue's first turns give the same advice again and again.
_weakens_safeguard = lru_cache(maxsize=1024)(weakens_safeguard)


class Proposal(NamedTuple):
    scope: Scope
    text: str
    author: Author
    basis: Basis | None = None


_NO_PROPOSAL = Proposal("agent", FOR_LESSONS["nothing"], "rules", _NOTHING)


def best_proposal(
    present: Proposal | None, sightings: Sequence[Sighting], is_sound: Callable[[str], bool]
) -> Proposal:
    """The best author's text that is fit for a prompt. An equal one does not replace the present one."""

    def first_of(sighting: Sighting) -> Proposal:
        sound = (each for each in _proposals(sighting) if each.author == "rules" or is_sound(each.text))
        return next(sound, _NO_PROPOSAL)

    if present and is_sound(present.text):
        best = present
    else:
        best = first_of(sightings[0]) if sightings else _NO_PROPOSAL
    for sighting in islice(filter(lambda each: may_improve(best, each), sightings), _MOST_TRIED):
        best = max(best, first_of(sighting), key=lambda each: _merit(each, sighting))
    return best


def may_improve(present: Proposal, sighting: Sighting) -> bool:
    if (author := _best_author(sighting)) == present.author == "rules":
        return False
    return _merit(present, sighting) < (True, _WORST_TO_BEST.index(author))


def was_searched_for_a_repair(sighting: Sighting) -> bool:
    """The first release did not look for one, so the lessons of its records keep its general advice."""
    return bool(sighting.failure and sighting.failure.signature_v1)


def _merit(proposal: Proposal, sighting: Sighting) -> tuple[bool, int]:
    usable = proposal.scope != "agent" or grounded(proposal.text, sighting.subject).passed
    return usable, _WORST_TO_BEST.index(proposal.author)


def _best_author(sighting: Sighting) -> Author:
    reflection = sighting.reflection
    if sighting.is_judged and reflection.proposed_change and reflection.source in ("model", "reused"):
        return "model"
    return "postmortem" if sighting.is_judged and _postmortem(reflection) else "rules"


def _postmortem(reflection: Reflection) -> str:
    postmortem = reflection.corrections and reflection.corrections.postmortem
    return postmortem.lesson if postmortem else ""


def _proposals(sighting: Sighting) -> Iterator[Proposal]:
    for author, scope, parts in _drafts(sighting):
        sentences = [_sentence(part) for part in parts if part.strip()]
        if not sentences:
            continue
        # Only a model that does not name the tool or check it was asked about has failed to be concrete.
        if sighting.finding.tool and author != "model" and not names(" ".join(sentences), sighting.subject):
            sentences[0] = f"{plain_line(sighting.subject)}: {sentences[0]}"
        if _weakens_safeguard(" ".join(sentences)):
            continue
        # Whole parts only: advice that is cut off can mean its opposite.
        whole = list(takewhile(lambda sentence: not sentence.endswith(("…", "...")), sentences))
        texts = (text for text in (" ".join(whole), *whole[:1]) if 0 < len(text) <= MAX_TEXT)
        fit = (
            text for text in texts if author == "rules" or is_fit_for_all(text, sighting, scope == "agent")
        )
        if text := next(fit, None):
            scope = "platform" if _is_about_reflection(text, sighting) else scope
            is_vague = not sighting.failure and sighting.finding.name not in _SPECIFIC_SIGNALS
            basis = _NOTHING if is_vague and (author, scope) == ("rules", "agent") else None
            yield Proposal(scope, text.replace(BLANK, "…"), author, basis)


def _drafts(sighting: Sighting) -> Iterator[tuple[Author, Scope, list[str]]]:
    reflection = sighting.reflection
    judgment = reflection.proposed_change if sighting.is_judged else None
    if judgment and _best_author(sighting) == "model":
        yield "model", judgment.scope, _advice(judgment)
        judgment = None
    by_rules = rules.propose(_completed(sighting), sighting.finding.signature).proposed_change
    if sighting.is_judged and (postmortem := _postmortem(reflection)):
        yield "postmortem", (judgment or by_rules).scope, [postmortem]
    if by_rules.scope != "platform" and meets_a_gate(sighting):
        yield "rules", "platform", [FOR_LESSONS["gate"].format(tool=rules.named(sighting.subject))]
    # The rules have nothing to say of a signal from a later release.
    elif by_rules.what != CLEAN.what:
        yield "rules", by_rules.scope, _advice(by_rules)


def _completed(sighting: Sighting) -> Reflection:
    """With the finding's category and loop, for a record that lacks them, and without its repair."""
    reflection, finding = sighting.reflection, sighting.finding
    path = [
        failure.model_copy(update={"category": finding.category, "repair": None})
        for failure in reflection.failure_path
        if failure.signature == finding.signature
    ]
    signals = reflection.signals
    if finding.category == "loop" and not any(signal.signature == finding.signature for signal in signals):
        signals = [Signal(name="loop", tool=sighting.subject, signature=finding.signature)]
    return reflection.model_copy(update={"failure_path": path or reflection.failure_path, "signals": signals})


def _advice(change: ProposedChange) -> list[str]:
    return [change.what] if change.how.strip() in change.what else [change.what, change.how]


def _sentence(text: str) -> str:
    line = redactor().text(plain_line(ANSI.sub("", storable(text, _LONGEST_READ))))
    return f"{line}." if line[-1:].isalnum() else line


def _is_about_reflection(text: str, sighting: Sighting) -> bool:
    """Unless the word comes from the agent's own work, as with a tool that uses Java's reflection."""
    own_work = f"{sighting.subject} {sighting.error[:LONGEST_QUOTE]}".lower()
    return any(word.lower().removesuffix("s") not in own_work for word in _ABOUT_REFLECTION.findall(text))
