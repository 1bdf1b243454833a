"""What a policy's issue says beside its rate: the turns that it could not examine, and when it was edited."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache

from afterwit.contracts.issues import PolicyDetail
from afterwit.contracts.reflection import Reflection
from afterwit.learning.stored_text import quote
from afterwit.learning.window import HOUR
from afterwit.mining.violations import UNCHECKED_BECAUSE, signature_of_policy
from afterwit.store import traffic
from afterwit.store.database import Transaction
from afterwit.store.rows import IssueRow
from afterwit.text.plain import storable

_MOST_POLICIES = 200
_MOST_CHANGES = 50
_NOT_IN_A_WORD = re.compile(r"\W", re.ASCII)


def policies_of(reflection: Reflection) -> str | None:
    """For `TurnRow.policies`."""
    results = dict.fromkeys(reflection.policies_checked, "unread" if reflection.unread else traffic.EXAMINED)
    results |= {each.policy: each.reason for each in reflection.policies_unchecked}
    return (
        " ".join(
            _entry(policy, reflection.policy_versions.get(policy, ""), result)
            for policy, result in list(results.items())[:_MOST_POLICIES]
        )
        or None
    )


def policy_detail(db: Transaction, issue: IssueRow) -> PolicyDetail:
    results: Counter[str] = Counter()
    versions: defaultdict[int, set[str]] = defaultdict(set)
    errors = []
    for version, result, hour, turns in traffic.of_policy(db, issue.turn_agent, issue.signature):
        results[result] += turns
        versions[hour].add(version)
        if result == "error":
            errors.append((hour, version))
    del results[traffic.EXAMINED]
    outline = (
        traffic.last_with_an_error(db, issue.turn_agent, issue.signature, *max(errors)) if errors else None
    )
    unchecked = Reflection.model_validate_json(outline).policies_unchecked if outline else []
    error = next(
        (each.error for each in unchecked if signature_of_policy(each.policy) == issue.signature), None
    )
    hours = sorted(versions)
    earlier = [set(sorted(versions[hour])[:1]) for hour in hours[:1]] + [versions[hour] for hour in hours]
    changed = [hour for hour, before in zip(hours, earlier, strict=False) if versions[hour] - before]
    detail = PolicyDetail(
        errors=results["error"],
        last_error=error and quote(error),
        unexamined=dict(results.most_common()),
        changes=[datetime.fromtimestamp(hour * HOUR, UTC) for hour in changed[-_MOST_CHANGES:]],
    )
    detail.notes = list(_notes(detail))
    return detail


def _notes(detail: PolicyDetail) -> Iterator[str]:
    for reason, turns in detail.unexamined.items():
        error = f" Last error: {detail.last_error}" if reason == "error" and detail.last_error else ""
        why = UNCHECKED_BECAUSE.get(reason, reason)
        yield f"The policy did not examine {turns:,} turn{'s' * (turns != 1)}, because {why}.{error}"
    if detail.changes:
        times = ", ".join(f"{each:%Y-%m-%d %H:%M}" for each in detail.changes[-3:])
        yield f"The policy's expression changed in the hour from {times} UTC."


@lru_cache(maxsize=4096)
def _entry(policy: str, version: str, result: str) -> str:
    """A record may come from anywhere."""
    words = (_NOT_IN_A_WORD.sub("", each[:20]) for each in (version, result))
    return ":".join([signature_of_policy(storable(policy)), *words])
