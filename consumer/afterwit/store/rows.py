"""What the store keeps: a class for each table's rows. `tables` makes a column of each field.

Times are seconds since the epoch. A `version` is empty where a turn gave none. A digest is `digest_of` an id.
"""

import struct
from hashlib import sha256
from typing import ClassVar, Literal

import msgspec

from afterwit.contracts.issues import IssueState
from afterwit.contracts.lessons import Author, Status
from afterwit.contracts.reflection import Category, Scope

LONGEST_NAME = 200

_first_number = struct.Struct(">q").unpack_from


def digest_of(text: str, errors: str = "surrogatepass") -> int:
    digest: int = _first_number(sha256(text.encode("utf-8", errors)).digest())[0]
    return digest


class Row(msgspec.Struct, gc=False):
    pass


class StateValue(Row):
    name: str
    value: float


class Offset(Row):
    topic: str
    partition: int
    position: int


class InSlot(Row, kw_only=True):
    """Filed under the hour of its turn's own time or, if not `dated`, the hour in which that was learned."""

    dated: bool = False
    hour: int = 0


class Expiring(Row, kw_only=True):
    """Kept for one window after it was last written."""

    learned: float = 0


class OfTurn(InSlot, kw_only=True):
    """When a turn ran, and what examined it."""

    time: float | None = None
    version: str = ""
    unread: bool = False
    """For the occurrence of a violation, also if its policy did not examine the turn."""
    weight: float = 0
    """How many turns its audit stands for; 0 if it had none."""
    passed: bool | None = None
    """As feedback has it."""


class TurnRow(OfTurn, kw_only=True):
    """Every turn in the window.

    One that version 1 counted has only its digest and slot. One that was erased has only what is counted.
    """

    number: int
    digest: int
    learned: float = 0
    listed_at: float | None = None
    """Its time, or else when it was learned. None if it has no outline."""
    trace: int = 0
    user: int | None = None
    session: int | None = None
    turn_id: str | None = None
    agent: str = ""
    outline: str = ""
    """Its reflection as JSON, without its prose or excerpt."""
    critique: str | None = None
    """The same, as it was judged again after feedback."""
    late_feedback: str | None = None
    """The feedback that decides it, as JSON, if any came after the turn."""
    trials: str | None = None
    """The groups that it counts in, with commas between."""
    policies: str | None = None
    """`SIGNATURE:VERSION:RESULT` for each policy of its agent, with spaces between."""
    failed: bool = False
    """For any reason."""
    troubled: bool = False
    """Whether mining found a failure, a loop or a bad end. It does not depend on which policies were on."""
    verdict: str | None = None
    saw_feedback: bool = False
    """Whether feedback came within the turn, so that a model's verdict may only repeat it."""
    awaiting: bool | None = None
    """Whether it awaits a critique."""


class RecordRow(Row, kw_only=True):
    """Whole reflections: those of examples, those that are `kept`, and those with the highest `rank`."""

    digest: int
    rank: float | None
    turn: int | None
    """An example outlives its turn."""
    kept: bool = False
    """For as long as its turn."""
    wanted: str | None = None
    """Its `redaction`, while its transcript is yet to be read from Kafka."""
    reflection: str


class TranscriptRow(Row):
    """Kept for as long as its record."""

    digest: int
    context: str
    """The digests of the passages that hold its instructions, tools and each step of its history, as JSON."""
    has_history: bool
    steps: str


class PassageRow(Row):
    digest: int
    uses: int
    text: str


class WordsRow(Row):
    """What a search looks in."""

    turn: int
    words: str


Forgettable = Literal["user", "session", "trace", "turn", "feedback", "history"]


class Tombstone(Row):
    """What is not to be learned again: turns, a trace's feedback, or the history in a session's turns."""

    digest: int
    kind: Forgettable
    at: float


class FeedbackRow(Expiring, kw_only=True):
    digest: int
    number: int = 0
    trace: int
    turn: int | None = None
    """The number of the turn that it is about, once that is known."""
    about: int | None
    """A turn's digest, where the sender named the reflection."""
    time: float
    record: str


class Counts(InSlot, kw_only=True):
    """Some turns of one release, and how many of them were examined in each way."""

    version: str = ""
    turns: int = 0
    mined: int = 0
    with_feedback: int = 0
    audited: int = 0
    weight: float = 0
    weight_squared: float = 0

    def add(self, turn: OfTurn, sign: int) -> None:
        self.turns += sign
        if turn.unread:
            return
        self.mined += sign
        if turn.passed is not None:
            self.with_feedback += sign
        if turn.weight:
            self.audited += sign
            self.weight += sign * turn.weight
            self.weight_squared += sign * turn.weight**2


class Traffic(Counts, kw_only=True):
    """An agent's turns: all of them, and those of each other subset in `traffic.subsets_of`."""

    agent: str
    subset: str


class Tally(Counts, kw_only=True):
    """The sums of an issue's occurrences, with those of the issues that were merged into it."""

    issue_id: str
    transient: int = 0
    reported: int = 0
    tokens: int = 0
    harm: float = 0
    cost: float = 0


class ReleaseRow(Row, kw_only=True):
    agent: str
    version: str
    first_seen: float
    earliest: str | None = None
    """The times of its earliest few turns, as JSON."""
    number: int = 0


class IssueRow(Row, kw_only=True):
    DECIDED: ClassVar = (
        *("decision", "state", "merged_into", "regressed_at"),
        *("resolved_in", "resolved_at", "resolved_after", "baseline"),
    )

    issue_id: str
    agent: str
    turn_agent: str
    """Whose turns it occurs in, where `agent` is one role among several."""
    other_agents: str | None = None
    """Those in whose turns the same role has had it too, as a JSON list."""
    signature: str
    kind: str = "failure"
    failure_mode: str | None = None
    policy: str | None = None
    tool: str | None
    category: Category
    title: str
    words: str
    """What a search looks in."""
    scope: Scope = "agent"
    proposal: str | None = None
    claims_earlier: bool = False
    """Whether it keeps every failure that an earlier release would have filed under it."""
    migrated_title: bool | None = None
    """Whether its title is only a stand-in, until the next turn."""

    # What people decided.
    revision: int = 0
    decision: Literal["resolved", "ignored"] | None = None
    merged_into: str | None = None
    resolved_in: str | None = None
    resolved_at: float | None = None
    resolved_after: int | None = None
    """The last turn that had been learned by then."""
    baseline: str | None = None
    """Its rate before the fix as it stood then, as JSON."""

    # What learning keeps current.
    state: IssueState = "new"
    closed: bool = False
    """Whether its state is `resolved` or `ignored`."""
    examiner: str = "mining"
    """What must look at a turn to find it."""
    seen: int = 0
    transient: int = 0
    """The turns that an outage could explain."""
    days: int = 0
    reported: int = 0
    tokens: int = 0
    harm: float = 0
    cost: float = 0
    first_seen: float | None = None
    last_seen: float | None = None
    escalated_at: float | None = None
    regressed_at: float | None = None
    releases: str | None = None
    """Those that it is seen in, each between line breaks."""
    borne_out: bool = False
    announced: bool = False
    recurred: bool = False
    """Whether a turn had it after its fix, so that any new turn can change its state."""

    @property
    def turn_agents(self) -> list[str]:
        return [self.turn_agent, *(msgspec.json.decode(self.other_agents) if self.other_agents else ())]


class Alias(Row):
    """Leads from the id that a signature would have to the older issue that governs its failure."""

    alias: str
    issue_id: str


class Occurrence(OfTurn, kw_only=True):
    """One issue in one turn. Those that version 1 counted have a `turn` below zero, and no details."""

    turn: int
    issue_id: str
    transient: bool
    harm: float
    cost: float
    tokens: int
    tool: str | None
    error: str | None
    action: str | None
    outcome: str | None
    repair: str | None
    """As JSON."""
    recovered: bool | None
    forms: str | None = None
    """Of the failed call's arguments, as JSON."""
    user: str | None = None
    """The reflection's `user_digest`."""
    judged_passed: bool = False


class ExampleRow(Row, kw_only=True):
    issue_id: str
    digest: int
    number: int
    timestamp: float | None
    has_excerpt: bool
    is_whole: bool = False
    reflection_id: str = ""
    trace_id: str = ""
    error: str = ""
    rationale: str | None = None
    version: str | None = None


class LessonRow(Row, kw_only=True):
    """A lesson has the id of its issue. One that a person wrote from nothing has no issue."""

    DECIDED: ClassVar = "decision", "text", "author", "scope", "fit", "reviewed"

    lesson_id: str
    agent: str
    subject: str
    scope: Scope = "agent"
    text: str = ""
    author: Author = "rules"
    basis: str | None = None
    """As JSON."""
    fit: bool = False
    """Whether its scope and text pass the gate."""
    revision: int = 0
    decision: Status | None = None
    reviewed: bool | None = None
    """Whether a person changed it, so that learning must leave it alone."""
    unseen: bool = False
    """Whether a ready text was withdrawn, and no reviewer has been shown the present one."""
    text_version: str | None = None
    """Of the text that was approved last."""
    since: float | None = None
    """Turns from before this saw another text."""
    quiet: int = 0
    """The withheld turns that were examined since its failure was last seen."""


class SuccessesRow(Expiring, kw_only=True):
    """The forms of a tool's latest calls that worked."""

    agent: str
    tool: str
    calls: str
    """As JSON."""


class ChangeRow(Row, kw_only=True):
    """A line in the history of an issue or a lesson."""

    number: int = 0
    about: Literal["issue", "lesson"]
    item_id: str
    at: float
    who: str
    action: str
    detail: str | None
    text: str | None
    """A lesson's text after the change."""
    undo: str | None
    """The `DECIDED` columns as they were before, as JSON, while the change can be taken back."""


class EvidenceRow(Row, kw_only=True):
    """Sums over the traces in one group of one text's trial."""

    lesson_id: str
    text_version: str
    shown: bool
    measure: str
    traces: int
    turns: int
    failed: int
    turns_squared: int
    failed_squared: int
    turns_by_failed: int


class TraceRow(Expiring, kw_only=True):
    trace: int
    counts: str
    """What it has added to the evidence so far, as JSON."""


class NoticeRow(Row, kw_only=True):
    """A notice that the webhook has yet to receive."""

    notice_id: str
    number: int = 0
    type: str
    notice: str
    created: float
    attempts: int = 0
    due: float = 0
    leased_until: float = 0


class SignOut(Row):
    """A session of the page that was ended. It is kept until it would have expired."""

    digest: int
    expiry: float
