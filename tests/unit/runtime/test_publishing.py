import json

import pytest

from afterwit.contracts.reflection import Reflection
from afterwit.errors import Unreadable
from afterwit.runtime.publishing import (
    SMALLEST_MESSAGE_LIMIT,
    dead_letter,
    encode_dead_letter,
    encode_reflection,
)
from afterwit.text.redaction import Redactor
from afterwit.turns.records import PlainRecord
from tests.support.assembly import Partition
from tests.support.turns import call, numbered, reply


@pytest.mark.parametrize("limit", [SMALLEST_MESSAGE_LIMIT, 50_000, 1_000_000])
def test_a_reflection_fits_the_limit_and_keeps_its_counts(limit):
    calls = [event for n in range(2000) for event in call(f"tool-{n}" * 30, f"Fehler {n} " + "𝔛 " * 600)]
    (reflection,) = Partition().send(*numbered("𝔛" * 1024, *calls, reply())).reflections()
    key, value = encode_reflection(reflection, limit)
    assert len(key) + len(value) < limit
    assert Reflection.model_validate_json(value).failures == 2000


def test_a_dead_letter_is_redacted_and_small_and_says_where_the_record_is():
    value = (
        b'{"password": "correct-horse", "to": "ada@example.com", "echo": "bad correct-horse", '
        + b"\x01\xff" * 500_000
    )
    letter = dead_letter(
        "events", 3, PlainRecord(9, 0, value, b"ada@example.com"), Unreadable("not_json", "no"), Redactor()
    )
    key, encoded = encode_dead_letter(letter)
    assert key == b"events:3:9"
    assert b"correct-horse" not in encoded
    assert b"ada@example.com" not in encoded
    assert len(encoded) < SMALLEST_MESSAGE_LIMIT
    assert json.loads(encoded)["size"] == len(value)


def test_a_dead_letter_full_of_names_is_no_longer_than_any_other():
    def sample(value):
        return dead_letter(
            "events", 0, PlainRecord(0, 0, value), Unreadable("not_json", "no"), Redactor()
        ).value

    assert len(sample(b"to Bo " * 10_000)) <= len(sample(b"to bo " * 10_000))


def test_a_token_from_an_earlier_result_is_not_published_when_an_error_echoes_it():
    events = [
        *call("login", result={"access_token": "correct-horse-7"}),
        *call("get", "refused correct-horse-7"),
    ]
    (reflection,) = Partition().send(*numbered("a", *events, reply())).reflections()
    assert b"correct-horse" not in encode_reflection(reflection, 10**6)[1]
