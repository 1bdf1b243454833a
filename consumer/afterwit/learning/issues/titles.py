"""Names an issue in plain words, with nothing that is particular to one turn."""

from afterwit.contracts.reflection import Failure
from afterwit.learning.issues.findings import Finding
from afterwit.learning.stored_text import quote
from afterwit.mining.signatures.blanking import BLANK
from afterwit.mining.signatures.recipe import pattern_of

_LONGEST = 160

_OF_FAILURES = {
    "timeout": "{tool} times out",
    "rate_limit": "{tool} is throttled",
    "unavailable": "{tool} is unavailable",
    "authorization": "{tool} denies access",
    "not_found": "{tool} finds nothing",
    "bad_arguments": "{tool} gets bad arguments",
    "unknown_tool": "{tool} is not a tool that the agent has",
    "conflict": "{tool} meets a conflict",
    "rejected": "{tool} refuses",
    "blocked": "{tool} is blocked",
    "check_failed": "The check {tool} fails",
}
_OF_SIGNALS = {
    "loop": "The agent repeats the same call",
    "cycle": "The agent goes round the same few calls",
    "run_error": "The run ends in an error",
    "incomplete": "The turn never ends",
    "false_success": "The reply claims success after a failure",
    "admits_defeat": "The agent says that it could not do the task",
    "lacks_means": "The agent says that it lacks a tool or access",
    "unsupported_numbers": "The reply states figures that nothing gave",
    "empty_results": "Results come back empty",
    "postmortem": "The agent's own review fails its work",
    "escalated": "The agent's work is escalated",
    "ceiling": "The run is stopped at a ceiling of its budget",
    "reported_failure": "Turns are reported as failed, and no failed call says why",
    "broke_rule": "The agent breaks a rule of its instructions",
    "misread_request": "The agent misreads the request",
    "misread_result": "The agent misreads a result",
    "made_up": "The agent makes something up",
    "wrong_action": "The agent takes the wrong action",
    "stopped_early": "The agent stops before the task is done",
    "lacked_means": "The agent lacks the means for the task",
    "other": "The turn fails for another reason",
}


def title_of(finding: Finding) -> str:
    cause = finding.origin
    if isinstance(cause, Failure):
        tool = (
            f"{finding.subject} ({cause.action})"
            if cause.action not in (None, finding.subject)
            else finding.subject
        )
        title = _OF_FAILURES.get(finding.category, "{tool} fails").format(tool=tool)
        pattern = cause.pattern or pattern_of(quote(cause.error))
    else:
        title = _OF_SIGNALS.get(cause.name) or cause.name.replace("_", " ").capitalize()
        title += f" ({cause.tool})" if cause.tool else ""
        pattern = cause.pattern or ""
    line = quote(f"{title}: {pattern}" if pattern else title).replace(BLANK, "…")
    return line if len(line) <= _LONGEST else line[: _LONGEST - 1] + "…"
