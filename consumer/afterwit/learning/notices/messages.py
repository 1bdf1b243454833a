"""Words a notice for the webhook, which goes to a third party.

Of a trace it holds only the names of the agent, tool and release, escaped so that they mention nobody.
"""

import heapq
import re
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime

from afterwit.contracts.issues import Digest, Notice, NoticeType, WebhookMessage
from afterwit.learning.issues.examples import trace_link
from afterwit.mining.advice import FOR_SIGNALS, advice_for
from afterwit.settings.issues import WebhookSettings
from afterwit.store import issues as issue_rows
from afterwit.store.database import Transaction
from afterwit.store.rows import IssueRow, NoticeRow
from afterwit.text.plain import plain_line

# The most urgent first.
_HEADINGS: dict[NoticeType, str] = {
    "lesson.retired": "Lesson retired for harm",
    "issue.regressed": "Regressed",
    "issue.escalating": "Escalating",
    "issue.new": "New issue",
}
_OTHER_KINDS = {"feedback": "Turns are reported as failed", "violation": "The agent breaks a policy"}
_TOOL_NAME = re.compile(r"[\w.:-]{1,64}", re.ASCII)
_IN_A_DIGEST = 50
_LINES_OF_A_DIGEST = 10
# Some chat programs read a bare @name as a mention; a space of no width breaks it.
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "`": "'", "@": "@\u200b"})


def without_quotes(notice: Notice, issue: IssueRow | None) -> Notice:
    """An issue's own title quotes an error or a model, so the notice gets one from a fixed list."""
    tool = notice.tool
    is_made_up = issue and (issue.category == "unknown_tool" or issue.kind == "cause")
    if is_made_up and not _TOOL_NAME.fullmatch(tool or ""):
        tool = None  # A model wrote this name, perhaps with its user's words.
    changes = {
        "tool": tool,
        "title": kind_in_words(issue, tool),
        "kind": issue and issue.kind,
        "category": issue and issue.category,
        # Release 0.2 stored it with the lesson's text before it, in quotation marks.
        "detail": notice.detail and notice.detail.rpartition("”")[2].strip(),
        "example": notice.example and notice.example.model_copy(update={"error": "", "rationale": None}),
    }
    return notice.model_copy(update=changes)


def kind_in_words(issue: IssueRow | None, tool: str | None) -> str:
    if not (issue and issue.signature):
        return "See its page"
    if issue.kind == "failure":
        return advice_for(issue.category).title.format(tool=tool or "A tool")
    if advice := FOR_SIGNALS.get(issue.failure_mode or ""):
        return advice.title
    titles = (advice.title for advice in FOR_SIGNALS.values() if advice.title)
    return next(filter(issue.title.startswith, titles), _OTHER_KINDS.get(issue.kind, "Turns go wrong"))


def fold_into_digest(notices: Iterable[str]) -> Digest:
    counts: Counter[NoticeType] = Counter()

    def urgency(notice: Notice) -> tuple[int, int]:
        counts[notice.type] += 1
        return list(_HEADINGS).index(notice.type), -notice.seen

    most_urgent = heapq.nsmallest(_IN_A_DIGEST, map(Notice.model_validate_json, notices), key=urgency)
    return Digest(counts=counts, notices=most_urgent)


def message_of(db: Transaction, row: NoticeRow, settings: WebhookSettings) -> WebhookMessage:
    data = (
        Digest.model_validate_json(row.notice)
        if row.type == "digest"
        else Notice.model_validate_json(row.notice)
    )
    stored = data.notices if isinstance(data, Digest) else [data]
    issues = issue_rows.by_id(db, [notice.issue_id for notice in stored])
    # Once more, for those that an earlier release stored.
    notices = [without_quotes(notice, issues.get(notice.issue_id)) for notice in stored]
    for notice in notices:
        notice.url = f"{settings.public_url.rstrip('/')}/issues/{notice.issue_id}"
        if notice.example and settings.trace_url:
            notice.example.trace_url = trace_link(settings.trace_url, notice.example.trace_id)
        else:
            notice.example = None  # Agents choose their trace ids, and may put anything in them.
    data = Digest(counts=data.counts, notices=notices) if isinstance(data, Digest) else notices[0]
    text = _digest_text(data, settings.public_url) if isinstance(data, Digest) else _text(data)
    return WebhookMessage(
        type="digest" if isinstance(data, Digest) else data.type,
        timestamp=datetime.fromtimestamp(row.created, UTC),
        text=text,
        data=data,
    )


def _text(notice: Notice) -> str:
    facts = [f"Agent {_code(notice.agent)}"]
    facts += [
        f"{name} {_code(value)}"
        for name, value in (("tool", notice.tool), ("release", notice.release))
        if value
    ]
    lines = [
        f"*{_HEADINGS[notice.type]}:* {_code(notice.title)}",
        ", ".join([*facts, f"turns so far: {notice.seen:,}."]),
    ]
    if notice.detail:
        lines.append(_code(notice.detail, 1200))
    if notice.example and notice.example.trace_url:
        lines.append(_link(notice.example.trace_url, "An example's trace"))
    return "\n".join([*lines, _link(notice.url or "", f"Issue {notice.issue_id}")])


def _digest_text(digest: Digest, page: str) -> str:
    counts = ", ".join(
        f"{heading}: {digest.counts[kind]:,}" for kind, heading in _HEADINGS.items() if kind in digest.counts
    )
    lines = [
        f"• {_link(each.url or '', _HEADINGS[each.type])} in {_code(each.agent)}: {_code(each.title)}"
        for each in digest.notices[:_LINES_OF_A_DIGEST]
    ]
    return "\n".join(
        [f"*{sum(digest.counts.values()):,} notices.* {counts}.", *lines, _link(page, "All issues")]
    )


def _code(text: str, limit: int = 200) -> str:
    return f"`{plain_line(text)[:limit].translate(_ESCAPES)}`"


def _link(url: str, label: str) -> str:
    return f"<{url.replace('&', '&amp;').replace('|', '%7C')}|{label}>"
