"""Puts what people should be told into the outbox, in the transaction that makes it true."""

import logging
import uuid
from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import asdict

from afterwit.contracts.issues import Digest, Notice, NoticeType
from afterwit.learning.issues.examples import best_examples, example_of
from afterwit.learning.issues.merges import Merges
from afterwit.learning.notices.messages import without_quotes
from afterwit.learning.window import DAY
from afterwit.store import issues as issue_rows
from afterwit.store import outbox
from afterwit.store.database import Transaction
from afterwit.store.rows import IssueRow, NoticeRow

# Bounds the outbox of a store whose `learn` no longer has a webhook.
_DAYS_KEPT = 7

log = logging.getLogger(__name__)


def notify(
    db: Transaction,
    now: float,
    news: Sequence[tuple[NoticeType, IssueRow, list[str]]],
    detail: str | None = None,
) -> None:
    """Each piece of news has its issue, and the releases that it is about; none means any."""
    if not news:
        return
    merges, examples = Merges(db), defaultdict(list)
    members = {each for _, issue, _ in news for each in merges.members(issue.issue_id)}
    for row in issue_rows.examples_of(db, members):
        examples[merges.head(row.issue_id)].append(row)
    notices = []
    for kind, issue, releases in news:
        by_time = best_examples(examples[issue.issue_id])
        latest = max(by_time, key=lambda row: row.version in releases, default=None)
        release = releases[0] if releases else latest.version if latest else None
        example = example_of(latest) if latest else None
        notice = Notice(**asdict(issue), type=kind, release=release, example=example, detail=detail)
        notices.append(without_quotes(notice, issue))
    if expired := outbox.remove_older_than(db, now - _DAYS_KEPT * DAY):
        log.warning("dropped %d notices that no webhook received in %d days", expired, _DAYS_KEPT)
    outbox.add(db, [outbox_row(notice, now) for notice in notices])


def outbox_row(notice: Notice | Digest, now: float) -> NoticeRow:
    kind = notice.type if isinstance(notice, Notice) else "digest"
    return NoticeRow(
        notice_id=f"msg_{uuid.uuid4().hex}", type=kind, notice=notice.model_dump_json(), created=now
    )
