"""Words a notice for the webhook. Trace text is escaped, so that it can mention nobody in Slack."""

import heapq
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime

from afterwit.contracts.issues import Digest, Notice, NoticeType, WebhookMessage
from afterwit.learning.turns.examples import trace_link
from afterwit.settings.issues import WebhookSettings
from afterwit.store.rows import NoticeRow
from afterwit.text.plain import plain_line

# The most urgent first.
_HEADINGS: dict[NoticeType, str] = {
    "lesson.retired": "Lesson retired for harm",
    "issue.regressed": "Regressed",
    "issue.escalating": "Escalating",
    "issue.new": "New issue",
}
_IN_A_DIGEST = 50
_LINES_OF_A_DIGEST = 10
# Some chat programs read a bare @name as a mention; a space of no width breaks it.
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "`": "'", "@": "@\u200b"})


def fold_into_digest(notices: Iterable[str]) -> Digest:
    counts: Counter[NoticeType] = Counter()

    def urgency(notice: Notice) -> tuple[int, int]:
        counts[notice.type] += 1
        return list(_HEADINGS).index(notice.type), -notice.seen

    most_urgent = heapq.nsmallest(_IN_A_DIGEST, map(Notice.model_validate_json, notices), key=urgency)
    return Digest(counts=counts, notices=most_urgent)


def message_of(row: NoticeRow, settings: WebhookSettings) -> WebhookMessage:
    data = (
        Digest.model_validate_json(row.notice)
        if row.type == "digest"
        else Notice.model_validate_json(row.notice)
    )
    for notice in data.notices if isinstance(data, Digest) else [data]:
        notice.url = f"{settings.public_url.rstrip('/')}/issues/{notice.issue_id}"
        if notice.example:
            notice.example.trace_url = trace_link(settings.trace_url, notice.example.trace_id)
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
    if example := notice.example:
        trace = (
            _link(example.trace_url, "its trace") if example.trace_url else f"trace {_code(example.trace_id)}"
        )
        lines.append(f"Example: {_code(example.error)} ({trace})")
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
