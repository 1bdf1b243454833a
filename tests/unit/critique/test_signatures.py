from afterwit.critique.selection.signatures import Signatures, Tally

DAY = 86400


def changes(times):
    known = Tally("id")
    return [change for time in times if (change := known.observe(time, quiet=DAY))]


def test_a_backlog_read_one_partition_after_another_is_no_return():
    assert changes([*range(0, 20_000, 100)] * 6) == ["new"]


def test_a_return_is_told_unless_the_signature_was_always_that_rare():
    assert changes([0, 60, 120, 3 * DAY]) == ["new", "returned"]
    assert changes(range(0, 70 * DAY, 7 * DAY)) == ["new", "returned"]


def test_unique_signatures_stay_within_the_bound_and_spare_a_frequent_one():
    known = Signatures(limit=50)
    frequent = known.of("support", "support", "timeout")
    for number in range(1000):
        known.note_count(known.of("support", "support", f"unique-{number}"), urgent=True)
        assert known.of("support", "support", "timeout") is frequent
    assert len(known) == 50
    assert len(known.take_state()) <= 100


def test_a_frequent_signature_is_saved_rarely():
    known, saved = Signatures(limit=10), 0
    for _ in range(5000):
        timeout = known.of("support", "support", "timeout")
        timeout.observe(0, DAY)
        known.note_count(timeout, urgent=False)
        saved += len(known.take_state())
    assert saved == 12


def test_a_role_has_its_own_tally_within_an_agent():
    known = Signatures(limit=10)
    assert known.of("team", "coder", "timeout") is not known.of("team", "tester", "timeout")
