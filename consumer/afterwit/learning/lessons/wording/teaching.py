"""Words what the turns with one failure teach together: their repair, or else the rule in their error."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from afterwit.contracts.lessons import Basis, WorkedExample
from afterwit.contracts.reflection import Category
from afterwit.critique.rules import named
from afterwit.learning.lessons.review import MAX_TEXT
from afterwit.learning.lessons.wording.agreement import agreement_of, best_example
from afterwit.learning.lessons.wording.cases import Case
from afterwit.learning.lessons.wording.planted import addresses_a_model, rules_conduct
from afterwit.mining.advice import FOR_LESSONS
from afterwit.mining.repairs.edits import is_name
from afterwit.mining.repairs.hints import REFUSALS, hint_in
from afterwit.mining.repairs.wording import is_rule, rule_of
from afterwit.text.plain import plain_line

_AFFIXES = ("prefixed", "suffixed")
_TOO_LARGE = re.compile(FOR_LESSONS["too_large_wording"], re.IGNORECASE)


class Teaching(NamedTuple):
    """`rule` is None if there is nothing specific to say."""

    rule: str | None
    basis: Basis

    @property
    def text(self) -> str:
        example = self.basis.example
        if example is None:
            return self.rule or ""
        template = FOR_LESSONS["example" if example.request else "example_without_request"]
        return f"{self.rule} {template.format(request=example.request, call=example.call)}"


def teaching_of(
    cases: Sequence[Case], tool: str, category: Category, present: Basis | None, with_example: bool
) -> Teaching:
    """`cases` are the latest turns with the failure, and `present` is what its lesson rests on now."""
    repaired = [case for case in cases if case.edits and case.ending != "failed"]
    agreement = agreement_of(repaired)
    rule = agreement and rule_of(_subject(tool, agreement.cases), agreement.edits)
    by_error = _rule_in_errors(cases, tool, category)
    # A value that two turns happened to share says less than an error that gives the choices.
    if agreement and rule and not (by_error and all(edit.kind == "replaced" for edit in agreement.edits)):
        shown, edits = agreement.cases, len(agreement.edits)
        endings = Counter(case.ending for case in shown)
        basis = Basis(kind="repair", agreeing=len(shown), repaired=len(repaired), endings=endings)
    elif rule := by_error or _rule_that_errors_confirm(repaired, cases, tool):
        # Another id, or another amount, shows nothing of how to meet the rule.
        shown = [case for case in repaired if category == "bad_arguments" or any(map(is_rule, case.edits))]
        shown = [case for case in shown if all(edit.kind != "switched" for edit in case.edits)]
        edits, basis = 1, Basis(kind="error", repaired=len(repaired))
    else:
        return Teaching(None, Basis(kind="none", repaired=len(repaired)))
    # The last call alone would teach the agent to skip the step before it.
    shown = [case for case in shown if all(edit.kind not in ("preceded", "looked_up") for edit in case.edits)]
    if with_example:
        kept = present.example if present and present.kind == basis.kind else None
        basis.example = _steady(kept, best_example(shown, edits), shown, cases)
    if len(Teaching(rule, basis).text) > MAX_TEXT:
        basis.example = None
    return Teaching(rule, basis)


def _steady(
    present: WorkedExample | None, best: WorkedExample | None, shown: Sequence[Case], cases: Sequence[Case]
) -> WorkedExample | None:
    """A text must hold still to be reviewed, so an example stays until it is disproved or bettered."""
    in_view = present in [case.example for case in cases]
    is_disproved = in_view and present not in [case.example for case in shown]
    if present is None or is_disproved:
        return best
    is_bettered = (
        best and best.request and (not present.request or 2 * len(best.request) < len(present.request))
    )
    return best if is_bettered else present


def _rule_in_errors(cases: Sequence[Case], tool: str, category: Category) -> str | None:
    errors = [case.error for case in cases if case.error]
    subject = _subject(tool, cases)
    if errors and all(map(_TOO_LARGE.search, errors)):
        return FOR_LESSONS["too_large"].format(tool=subject)
    hint = hint_in(errors, category)
    if not hint or rules_conduct(hint) or any(map(addresses_a_model, set(errors))):
        return None
    template = FOR_LESSONS.get(category, FOR_LESSONS["refused" if category in REFUSALS else "hint"])
    return template.format(tool=subject, hint=hint)


def _rule_that_errors_confirm(repaired: Sequence[Case], cases: Sequence[Case], tool: str) -> str | None:
    """One turn's repair is enough where every error names the very thing that it put in."""
    for case in repaired[:1]:
        for edit in case.edits:
            put_in = edit.argument if edit.kind == "renamed" else edit.new if edit.kind in _AFFIXES else None
            if put_in and len(put_in) > 1 and all(put_in in each.error for each in cases if each.error):
                return rule_of(_subject(tool, cases), [edit])
    return None


def _subject(tool: str, cases: Sequence[Case]) -> str:
    """With its action, if these turns share one, or a program."""
    actions = {case.action or "" for case in cases}
    if len(actions) > 1:
        actions = {action.partition(" ")[0] for action in actions}
    action, name = actions.pop() if len(actions) == 1 else "", named(plain_line(tool))
    return f"{named(action)} through {name}" if is_name(action) else name
