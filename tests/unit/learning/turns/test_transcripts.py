from afterwit.critique.judgment import reflection_of
from afterwit.learning.issues.cases import cases_of
from afterwit.learning.learn import learn
from afterwit.learning.turns.catalog import turn_detail
from afterwit.learning.turns.records import keep_whole
from afterwit.learning.turns.transcripts import (
    LONGEST_TEXT,
    MOST_CHARACTERS,
    MOST_STEPS,
    transcript_of,
    turn_of,
)
from afterwit.text.redaction import Redactor
from tests.support.critiques import failed, succeeded
from tests.support.reflections import late_feedback, reflection
from tests.support.whole_turns import MINER, conversation, learn_whole

CONTEXT = {"instructions": "Ask first.", "tools": [{"name": "book", "description": "Books a seat."}]}
HISTORY = [
    {"role": "user", "content": "Hello."},
    {"role": "assistant", "tool_calls": [{"id": "1", "name": "greet", "arguments": '{"a": 1}'}]},
    {"role": "tool", "tool_call_id": "1", "content": "Done."},
    {"role": "assistant", "content": "Welcome."},
]
EVENTS = [
    *failed("book", "ask first", {"seat": 1}),
    {"operation": "agent_message", "text": "May I?"},
    {"operation": "user_message", "text": "Yes."},
    *succeeded("book", {"booked": True}, {"seat": 1}),
    {"operation": "check_failed", "check": "tone", "error": "too curt"},
]


def transcript(*events, request="Hi", **fields):
    return transcript_of(MINER.mine(conversation("t", request, *events, **fields)), Redactor())


def told(steps):
    return [(each.kind, each.text or each.result) for each in steps]


def test_every_message_and_call_is_kept_in_order_and_context_only_once(store):
    turns = [conversation(str(n), "Book it.", *EVENTS, history=HISTORY[:n], **CONTEXT) for n in (0, 3, 4)]
    learn_whole(store, *turns)
    whole = turn_detail(store, "4").transcript
    assert told(whole.steps) == [
        ("user", "Book it."),
        ("call", "ask first"),
        ("agent", "May I?"),
        ("user", "Yes."),
        ("call", '{"booked":true}'),
        ("call", "too curt"),
        ("agent", "That is all."),
    ]
    assert told(whole.history) == [("user", "Hello."), ("call", "Done."), ("agent", "Welcome.")]
    assert (whole.instructions, whole.tools[0].description) == ("Ask first.", "Books a seat.")
    assert turn_detail(store, "0").transcript.history == []
    with store.reading() as db:
        assert sorted(db.exec_driver_sql("SELECT uses FROM passages").scalars()) == [1, 2, 2, 3, 3]


def test_a_result_that_comes_after_the_next_request_stays_with_its_call():
    history = [
        {"role": "user", "content": "Build it."},
        {"role": "assistant", "tool_calls": [{"id": "a", "name": "build", "arguments": "{}"}]},
        {"role": "user", "content": "Is it done?"},
        {"role": "tool", "tool_call_id": "a", "content": "Built."},
    ]
    assert told(transcript(history=history).history) == [
        ("user", "Build it."),
        ("call", "Built."),
        ("user", "Is it done?"),
    ]


def test_a_history_that_was_shown_before_is_masked_once_a_turn_names_its_person():
    history, redactor = [{"role": "user", "content": "Book it for Ottoline Quarshie."}], Redactor()
    lookup = succeeded("get_user", {"first_name": "Ottoline", "last_name": "Quarshie"})
    first, second = (
        transcript_of(MINER.mine(conversation("t", "Hi", *events, history=history)), redactor)
        for events in ([], lookup)
    )
    assert "Quarshie" in first.history[0].text
    assert "Quarshie" not in second.history[0].text


def test_a_turn_that_was_fetched_for_late_feedback_is_quoted_in_lists_and_cases(store):
    mined = MINER.mine(conversation("t", "Book it.", *succeeded("book", "Booked.", {"seat": 1})))
    learn(store, [reflection_of(mined).model_copy(update={"excerpt": None})])
    learn(store, [late_feedback(1, False, trace_id="t")])
    assert turn_detail(store, "t").request is None
    keep_whole(store, {mined.reflection_id: transcript_of(mined, Redactor())})
    turn = turn_detail(store, "t")
    assert (turn.request, turn.conversation[0].request) == ("Book it.", "Book it.")
    [case] = cases_of(store, turn.issue_ids[0])
    assert (case.reply, [each.result for each in case.calls]) == ("That is all.", ["Booked."])


def test_a_turn_of_which_only_the_outline_is_kept_is_clean_only_if_it_was(store):
    learn(store, [reflection(1), reflection(2, unread="its start", reason=None)])
    assert [turn_detail(store, key).reflection.reason for key in ("r-1", "r-2")] == ["clean", None]


def test_a_reply_that_only_repeats_the_agents_last_message_is_not_shown_twice():
    events = (
        {"operation": "agent_message", "text": "That is all."},
        {"operation": "user_message", "text": "Bye"},
    )
    assert told(transcript(*events).steps) == [("user", "Hi"), ("agent", "That is all."), ("user", "Bye")]


def test_a_turn_that_was_learned_without_its_transcript_gains_it(store):
    turn = conversation("t", "Hi")
    learn(store, [reflection_of(MINER.mine(turn)).model_copy(update={"excerpt": None})])
    learn_whole(store, turn)
    detail = turn_detail(store, "t")
    assert (detail.request, len(detail.transcript.steps), detail.missing) == ("Hi", 2, None)


def test_a_transcript_gives_back_the_turn_that_it_was_made_from():
    mined = MINER.mine(conversation("t", "Book it.", *EVENTS, history=HISTORY, **CONTEXT))
    whole = transcript_of(mined, Redactor())
    assert transcript_of(MINER.mine(turn_of(whole, reflection_of(mined))), Redactor()) == whole


def test_secrets_and_people_are_masked_wherever_they_recur():
    secret = "open" + "sesame77"
    said = f"Zebulon Quaid, {secret}"
    calls = succeeded("log_in", {"first_name": "Zebulon", "last_name": "Quaid"}, {"password": secret})
    note = {"operation": "thought", "text": said}
    history = [{"role": "user", "content": said}]
    text = transcript(*calls, note, request=said, instructions=said, history=history).model_dump_json()
    assert [word in text for word in (secret, "Zebulon", "Quaid", "[NAME 1]")] == [False, False, False, True]


def test_what_passes_a_cap_is_marked_where_it_is():
    long = transcript(request="start " + "word " * LONGEST_TEXT + "end").steps[0].text
    assert (long[:5], long[-3:], "400,009 characters are left out here" in long) == ("start", "end", True)
    many = transcript(*[{"operation": "user_message", "text": "word " * 120}] * (MOST_STEPS + 3)).steps
    assert (len(many), many[MOST_STEPS // 2].text) == (
        MOST_STEPS + 1,
        "5 messages and calls are left out here.",
    )
    assert sum(len(each.text) for each in many) < MOST_CHARACTERS * 1.1


def test_odd_values_are_stored(store):
    deep = "x"
    for _ in range(195):
        deep = [deep]
    learn_whole(store, conversation("t", "a\0b", *succeeded("t", {"n": 10**30}, deep), tools="[7, {}]"))
    assert told(turn_detail(store, "t").transcript.steps)[0] == ("user", "a\0b")


def test_tools_that_many_turns_declare_are_masked_by_each_turns_own_people_and_secrets():
    secret, redactor = "open" + "sesame77", Redactor()
    tools = [{"name": "book", "description": f"Ask Zebulon for {secret}."}]

    def described(*events):
        mined = MINER.mine(conversation("t", "Hi", *events, tools=tools))
        return transcript_of(mined, redactor).tools[0].description

    assert described() == tools[0]["description"]
    assert described(*succeeded("get", {"first_name": "Zebulon"}, {})) == f"Ask [NAME 1] for {secret}."
    assert described(*succeeded("log_in", "ok", {"password": secret})) == "Ask Zebulon for [REDACTED]."
    assert described() == tools[0]["description"]
