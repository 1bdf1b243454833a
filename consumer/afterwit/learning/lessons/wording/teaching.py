"""Words what the turns with one failure teach together: their repair, or else the format in their error."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from afterwit.contracts.lessons import Basis
from afterwit.contracts.reflection import Category
from afterwit.contracts.repair import Edit, Forms
from afterwit.critique.rules import named
from afterwit.learning.lessons.gate import MAX_TEXT
from afterwit.learning.lessons.wording.agreement import Agreed, agreed_in, most_telling
from afterwit.learning.lessons.wording.cases import Case, addresses_a_model
from afterwit.learning.lessons.wording.example import example_of
from afterwit.learning.lessons.wording.successes import Success, forbids_what_works
from afterwit.mining.advice import FOR_LESSONS
from afterwit.mining.repairs.formats import format_in
from afterwit.mining.repairs.forms import breaks
from afterwit.mining.repairs.gates import gets_round, is_gate
from afterwit.mining.repairs.wording import impersonal, is_name, rule_of
from afterwit.text.plain import plain_line

_TOO_LARGE = re.compile(FOR_LESSONS["too_large_wording"], re.IGNORECASE)
_NARROWED = Edit(kind="narrowed")


class Teaching(NamedTuple):
    """`text` is None if there is nothing specific to say."""

    text: str | None
    basis: Basis


class Teacher:
    """Takes the latest turns with one failure, and the latest calls of its tool that worked."""

    def __init__(self, tool: str, category: Category, cases: list[Case], successes: list[Success]) -> None:
        self._tool, self._category = tool, category
        self._failures, self._successes = cases, successes
        self.cases = [case for case in cases if not case.is_excused]
        self.excused = len(cases) - len(self.cases)

    def teaching(self, with_example: bool) -> Teaching:
        repair = most_telling(self._by_repair)
        sound = [each for each in repair if self.allows([each.edit])]
        by_error = [each for each in self._by_error if self.allows([each.edit])]
        # A value that two turns happened to share says less than the format that the error gives, and an
        # argument that is needed only for a large result is not always needed.
        weak = ("replaced", "added") if by_error and by_error[0].edit == _NARROWED else ("replaced",)
        is_repair = bool(sound) and not (by_error and all(each.edit.kind in weak for each in sound))
        # A repair that other calls do without, as once the tool is fixed, is still what these turns needed.
        chosen = sound if is_repair else by_error[:1] or repair
        edits = [each.edit for each in chosen]
        basis = Basis(kind="repair" if is_repair else "error" if by_error else "none", edits=edits)
        subject = _subject(self._tool, chosen[0].cases if chosen else self.cases)
        if edits == [_NARROWED]:
            added = [each.edit for each in repair[:1] if each.edit.kind == "added"]
            helped = (named("=".join(filter(None, (edit.argument, edit.new)))) for edit in added)
            notes = (FOR_LESSONS["too_large_repair"].format(argument=argument) for argument in helped)
            return Teaching(
                " ".join([FOR_LESSONS["too_large"].format(tool=subject), *notes]), self.counted(basis)
            )
        if not (rule := rule_of(subject, edits)):
            return Teaching(None, self.counted(Basis(kind="none")))
        shown = chosen[0].cases
        is_plain_call = with_example and not any(case.action for case in shown)
        worked = self._successes[-1].forms if self._successes else {}
        example = example_of(self._tool, edits, _usual_forms(shown), worked) if is_plain_call else None
        is_shown = example and len(rule) + len(example) < MAX_TEXT
        return Teaching(f"{rule} {example}" if is_shown else rule, self.counted(basis))

    def supports(self, basis: Basis) -> bool:
        """Whether a text that rests on this still holds, even if there is a better one by now."""
        held = [_unmarked(each.edit) for each in (*self._by_repair, *self._by_error)]
        return (
            bool(basis.edits)
            and all(_unmarked(each) in held for each in basis.edits)
            and self.allows(basis.edits)
        )

    def allows(self, edits: Sequence[Edit]) -> bool:
        return not any(forbids_what_works(edit, self._successes, self._failures) for edit in edits)

    def counted(self, basis: Basis) -> Basis:
        """With the numbers of turns as they are now."""
        chief = list(map(_unmarked, basis.edits[:1])) if basis.kind != "error" else []
        agreeing = next((each.cases for each in self._by_repair if _unmarked(each.edit) in chief), [])
        endings = dict(Counter(case.ending for case in agreeing))
        counts = {"repaired": len(self._repaired), "agreeing": len(agreeing), "endings": endings}
        return basis.model_copy(update=counts)

    @cached_property
    def _repaired(self) -> list[Case]:
        return [
            case
            for case in self.cases
            if case.edits
            and case.ending != "failed"
            and not gets_round(case.edits, case.error, self._category)
        ]

    @cached_property
    def _by_repair(self) -> list[Agreed]:
        return agreed_in(self._repaired)

    @cached_property
    def _by_error(self) -> list[Agreed]:
        cases = [case for case in self.cases if case.error]
        errors = {case.error for case in cases}
        if not errors or any(is_gate(error, self._category) for error in errors):
            return []
        if all(map(_TOO_LARGE.search, errors)):
            return [Agreed(_NARROWED, cases)]
        found = most_telling(agreed_in([case._replace(edits=_format_missed_in(case)) for case in cases]))
        # One turn's repair is enough where every error names the very thing that it put in.
        for case in self._repaired[-1:]:
            for edit in map(impersonal, case.edits):
                put_in = {"renamed": edit.argument, "prefixed": edit.new, "suffixed": edit.new}.get(edit.kind)
                if put_in and len(put_in) > 1 and all(put_in in error for error in errors):
                    found.insert(0, Agreed(edit, [case]))
        return [] if found and any(map(addresses_a_model, errors)) else found


def _format_missed_in(case: Case) -> list[Edit]:
    """Where the call had the format already, it failed for another reason."""
    edit = format_in(case.error, case.forms)
    if edit and edit.argument and edit.kind != "reformatted" and case.forms[edit.argument] != "text":
        return [edit] if breaks(edit, case.forms) else []
    return [edit] if edit else []


def _unmarked(edit: Edit) -> tuple[str | None, ...]:
    return edit.kind, edit.argument, edit.old, edit.new


def _usual_forms(cases: Sequence[Case]) -> Forms:
    """Those of the earliest call with the commonest set of arguments."""
    ((names, _),) = Counter(tuple(case.forms) for case in cases).most_common(1)
    return next(case.forms for case in reversed(cases) if tuple(case.forms) == names)


def _subject(tool: str, cases: Sequence[Case]) -> str:
    """With its action, if these turns share one, or a program."""
    actions = {case.action or "" for case in cases}
    if len(actions) > 1:
        actions = {action.partition(" ")[0] for action in actions}
    action, name = actions.pop() if len(actions) == 1 else "", named(plain_line(tool))
    return f"{named(action)} through {name}" if is_name(action) else name
