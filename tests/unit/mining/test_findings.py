import pytest

from afterwit.cli.display import describe
from afterwit.contracts.feedback import Feedback
from afterwit.contracts.reflection import Finding, Reflection, Signal
from afterwit.critique.judgment import Judgment, reflection_of
from afterwit.critique.late_feedback import with_feedback
from afterwit.mining import Miner
from afterwit.mining.findings import earlier_signatures, failures_behind, findings_of
from afterwit.mining.signatures.recipe import failure_signature, signature_of
from afterwit.runtime.publishing import SMALLEST_MESSAGE_LIMIT, encode_reflection
from afterwit.settings.mining import MiningSettings
from afterwit.text.redaction import Redactor
from afterwit.text.values import id_digest
from tests.support.mining import MINER, call, failed_call, mine, reply, turn_of

CAUSE = Signal(name="broke_rule", tool="cancel", signature="named", pattern="Cancels without checking")


def kinds(reflection):
    return [finding.kind for finding in reflection.findings]


def test_a_clean_turn_has_no_findings():
    assert mine(call("search"), reply()).findings == []


def test_like_failures_are_one_finding_and_the_chief_comes_first():
    found = mine(
        failed_call("search"), failed_call("search"), call("search"), failed_call("pay", "declined"), reply()
    )
    chief, other = found.findings
    assert (chief.signature, chief.title, chief.recovered) == (
        found.signature,
        "pay refuses: declined",
        False,
    )
    assert (other.tool, other.transient, other.recovered) == ("search", True, True)
    assert len(failures_behind(found, other)) == 2


def test_a_loop_or_a_crash_that_only_repeats_a_failure_is_no_second_finding():
    failures = failed_call("search", arguments={"q": "a"}) * 3
    assert kinds(mine(failures, reply(ok=False, fatal_error="Elasticsearch timed out"))) == ["failure"]
    assert kinds(mine(call("search", {"q": "a"}) * 3)) == ["loop", "outcome"]


def test_an_older_record_gives_the_same_findings():
    found = mine(failed_call("pay", "declined"), call("search", {"q": "a"}) * 3)
    older = Reflection.model_validate_json(found.model_dump_json(exclude={"findings"}))
    assert findings_of(older) == found.findings != []


def test_feedback_adds_its_finding_and_takes_it_back_but_keeps_other_kinds():
    violation = Finding(kind="violation", signature="rule", title="Never refund twice.", agent="default")
    found = mine(call("search"), reply()).model_copy(update={"findings": [violation]})
    reported = with_feedback(found, Feedback(passed=False))
    assert kinds(reported) == ["feedback", "violation"]
    assert kinds(with_feedback(reported, Feedback(passed=True))) == ["violation"]


def test_a_cause_takes_the_place_of_unexplained_feedback():
    mined = MINER.mine(turn_of(call("cancel"), {"operation": "feedback_received", "passed": False}, reply()))
    found = reflection_of(mined, Judgment("model", None, signature="named", cause=CAUSE))
    (cause,) = found.findings
    assert (cause.kind, cause.title, cause.name) == ("cause", "Cancels without checking", "broke_rule")
    assert earlier_signatures(found, cause) == [signature_of("broke_rule", "cancel")]
    assert with_feedback(found, Feedback(passed=True)).findings == []


@pytest.mark.parametrize("excerpts", ["notable", "off"])
def test_a_turn_that_only_the_model_faults_is_quoted_like_any_with_a_finding(excerpts):
    miner = Miner(MiningSettings(excerpts=excerpts), Redactor())
    mined = miner.mine(turn_of(call("cancel"), reply() | {"text": "Done, jo@example.com."}))
    assert reflection_of(mined).excerpt is None
    excerpt = reflection_of(mined, Judgment("model", None, signature="named", cause=CAUSE)).excerpt
    if excerpts == "off":
        assert excerpt is None
    else:
        assert ([each.tool for each in excerpt.calls], excerpt.reply) == (["cancel"], "Done, [REDACTED].")


def test_a_failure_is_found_under_any_other_guess_at_its_category():
    found = mine(failed_call("pay", "card declined"), reply())
    earlier = earlier_signatures(found, found.findings[0])
    assert failure_signature("pay", "authorization", "card declined") in earlier
    assert found.signature not in earlier


def test_the_chief_finding_survives_the_smallest_record():
    found = mine(*(failed_call(f"tool_{number}") for number in range(400)), reply())
    _, value = encode_reflection(found, SMALLEST_MESSAGE_LIMIT)
    assert len(value) < SMALLEST_MESSAGE_LIMIT
    assert Reflection.model_validate_json(value).findings[0].signature == found.signature


@pytest.mark.parametrize("user", [7, "7", 7.0])
def test_digests_are_of_the_raw_ids(user):
    found = mine(call("search", session_id="a@example.com:3"), reply(user_id=user))
    assert (found.user_digest, found.session_digest) == (id_digest("7"), id_digest("a@example.com:3"))
    assert found.session_digest != id_digest("b@example.com:3")
    assert mine(reply(user_id="")).user_digest is None


def test_a_turn_with_an_unread_part_is_not_clean():
    found = mine(call("search", unread="a block from a@example.com"), reply())
    assert (found.unread, found.reason) == ("a block from [REDACTED]", None)
    assert with_feedback(found, Feedback(passed=True)).reason is None
    assert describe(found).startswith("?")
