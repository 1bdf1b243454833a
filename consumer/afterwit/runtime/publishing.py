"""Makes the records that leave the process, within the broker's limit."""

import hashlib
from datetime import UTC, datetime
from typing import Final, TypeVar

import msgspec

from afterwit.contracts.dead_letter import DeadLetter
from afterwit.contracts.events import epoch_seconds
from afterwit.contracts.feedback import FeedbackRecord
from afterwit.contracts.reflection import RecalledLessons, Reflection
from afterwit.errors import Unreadable
from afterwit.text.redaction import Redactor
from afterwit.text.tool_names import LONGEST_NAME
from afterwit.turns.events import canonical, read_envelope, read_event
from afterwit.turns.feedback import Scales, read_feedback
from afterwit.turns.records import Record

SMALLEST_MESSAGE_LIMIT: Final = 16 << 10
"""Room for a reflection whose lists are empty and whose texts are clipped, or for a dead letter."""
RECORD_OVERHEAD: Final = 256
"""More than Kafka's framing of a batch with one record."""

_SAMPLE_CHARACTERS: Final = 2000
_SHORT_TEXT: Final = 120
_Item = TypeVar("_Item")
# The same JSON as pydantic's own, for half of the work.
_to_json = msgspec.json.Encoder(enc_hook=vars).encode


def encode_reflection(reflection: Reflection, message_limit: int) -> tuple[bytes, bytes]:
    """The key and value. If they are too large, the excerpt goes, then lists' middles, then texts' ends."""
    key = reflection.telemetry_ref.trace_id.encode()
    room = message_limit - len(key) - RECORD_OVERHEAD
    value = _to_json(reflection)
    if len(value) <= room:
        return key, value
    smaller = reflection.model_copy(update={"excerpt": None}, deep=True)
    for each_end in (50, 20, 5, 1, 0):
        smaller.failure_path = _ends(smaller.failure_path, each_end)
        smaller.loops = _ends(smaller.loops, each_end)
        smaller.signals = _ends(smaller.signals, each_end)
        smaller.findings = smaller.findings[: 2 * each_end or 1]
        if each_end <= 1:
            _clip_texts(smaller)
        if each_end == 0:
            smaller.lessons, smaller.corrections, smaller.evidence = RecalledLessons(), None, []
        if len(value := _to_json(smaller)) <= room:
            break
    return key, value


def _ends(items: list[_Item], count: int) -> list[_Item]:
    return items if len(items) <= 2 * count else items[:count] + items[len(items) - count :]


def _clip_texts(reflection: Reflection) -> None:
    reflection.rationale = reflection.rationale and reflection.rationale[:_SHORT_TEXT]
    reflection.impact_assessment = reflection.impact_assessment and reflection.impact_assessment[:_SHORT_TEXT]
    if change := reflection.proposed_change:
        change.what, change.why, change.how = (
            text[:_SHORT_TEXT] for text in (change.what, change.why, change.how)
        )


def check_size(key: bytes, event: bytes, message_limit: int) -> None:
    if len(key) + len(event) + RECORD_OVERHEAD > message_limit:
        raise Unreadable("too_large", f"an event of {len(event)} bytes; the topic takes {message_limit}")


def feedback_record(
    event: bytes,
    redactor: Redactor,
    offset: int = 0,
    received_at: float | None = None,
    scales: Scales | None = None,
) -> FeedbackRecord:
    """The record of a `feedback_received` event. Raises `Unreadable`."""
    envelope, event = read_envelope(event)
    feedback = read_feedback(read_event(event), redactor.knowing([event]), scales)
    feedback.comment = feedback.comment and redactor.apart_from_its_turn(feedback.comment)
    stated = epoch_seconds(envelope.timestamp)
    seconds = received_at if stated is None else stated
    # With no time of its own, only its place tells a word from the same word given again later.
    identity = canonical(event) + (b"%d" % offset if stated is None else b"")
    return FeedbackRecord(
        **dict(feedback),
        feedback_id=hashlib.sha256(identity).hexdigest()[:32],
        trace_id=envelope.trace_id,
        turn_id=envelope.turn_id and redactor.clip(envelope.turn_id, LONGEST_NAME),
        timestamp=None if seconds is None else datetime.fromtimestamp(seconds, UTC),
    )


def encode_feedback(record: FeedbackRecord) -> tuple[bytes, bytes]:
    return record.trace_id.encode(), record.model_dump_json().encode()


def dead_letter(
    topic: str, partition: int, record: Record, problem: Unreadable, redactor: Redactor
) -> DeadLetter:
    value = record.value or b""
    redactor = redactor.knowing([value])

    def sample(data: bytes, characters: int) -> str:
        # Far more than is kept, so that a secret which straddles the cut is still recognised.
        start = redactor.clip(data[: 32 * characters].decode(errors="replace"), characters)
        return redactor.clip(redactor.apart_from_its_turn(start), characters)

    return DeadLetter(
        topic=topic,
        partition=partition,
        offset=record.offset,
        cause=problem.cause,
        detail=redactor.clip(problem.detail, 300),
        key=None if record.key is None else sample(record.key, 100),
        value=sample(value, _SAMPLE_CHARACTERS),
        size=len(value),
    )


def encode_dead_letter(letter: DeadLetter) -> tuple[bytes, bytes]:
    return f"{letter.topic}:{letter.partition}:{letter.offset}".encode(), letter.model_dump_json().encode()
