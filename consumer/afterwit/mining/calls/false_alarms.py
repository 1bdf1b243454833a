"""Takes back the failures that are none: a status told by an exit code, and a cancelled parallel call."""

import re
from typing import Final

from afterwit.mining.calls.actions import Actions
from afterwit.mining.calls.activity import Activity, Call
from afterwit.mining.calls.exits import exit_in

_CANCELLED = re.compile(
    r"(?i)\W*(?:tool_use_error>)?(?:error: )?(?:(?:cancell?ed|aborted|skipped)\b.{0,40}"
    r"\b(?:parallel|sibling|another|previous|earlier) (?:tool )?call|sibling tool call (?:errored|failed))"
)
_COMPLAINT = re.compile(
    r"(?im)^\W*(?:error|fatal|usage|unknown|invalid|could not|failed to|graphql|http \d|no \w+ \w+ found"
    r"|[\w-]+: .*(?:no such|not found|denied|invalid|unrecognized))\b"
)
# The last word of a command that answers "no" or "not yet" with one of these exit codes.
_ANSWERS: Final = {
    **dict.fromkeys(("grep", "egrep", "rg", "diff", "cmp", "test", "[", "which", "pgrep", "outdated"), (1,)),
    "checks": (1, 8),
    "status": (3,),
    "is-active": (3,),
}


def drop_false_alarms(activity: Activity, actions: Actions) -> None:
    for call in activity.failed:
        if call.number is None:
            continue
        if _CANCELLED.match(call.error or ""):
            call.error = call.end = None  # It neither failed nor succeeded.
        elif _tells_a_status(call, actions):
            call.error = None
    activity.failed = [call for call in activity.failed if call.error is not None]


def _tells_a_status(call: Call, actions: Actions) -> bool:
    ended = exit_in(call.error)
    if not ended or _COMPLAINT.search(ended.errors[:500]):
        return False
    attempts = actions.attempts_of(call)
    words = (attempts[-1].action or "").split() if attempts[-1].is_command else []
    # After `make && grep`, the code may be either command's, unless there is no output at all.
    is_its_code = len(attempts) == 1 or not ended.output.strip()
    is_a_test_run = len(words) > 1 and words[-1] == "test"
    if not words or not is_its_code or is_a_test_run:
        return False
    return ended.code in _ANSWERS.get(words[-1], ())
