import pytest

from afterwit.critique.rules import propose
from afterwit.mining import Miner
from afterwit.mining.repairs.wording import rule_of
from afterwit.settings.mining import MiningSettings
from afterwit.text.redaction import Redactor
from tests.support.mining import mine, reply
from tests.support.turns import call, request


def first_failure(*calls):
    return mine(*calls, reply()).failure_path[0]


def rule(*calls):
    repair = first_failure(*calls).repair
    return repair and rule_of("it", repair.edits)


@pytest.mark.parametrize(
    ("tool", "error", "failed", "later", "recovered"),
    [
        ("Bash", "Exit code 2", {"command": "make"}, {"command": "ls"}, False),
        ("Bash", "Exit code 2", {"command": "make"}, {"command": "make clean; make -j2"}, True),
        ("Bash", "Exit code 1\nboom", {"command": "node a.js"}, {"command": "node b.js"}, False),
        ("refund", "order A1 cannot be refunded", {"order_id": "A1"}, {"order_id": "B2"}, False),
        ("refund", "order A1 is not refundable", {"order_id": "A1"}, {"order_id": "B2"}, False),
        ("refund", "no order A1", {"order_id": "A1"}, {"order_id": "B2"}, True),
        ("Bash", "Exit code 1\nFAILED a.py", {"command": "pytest a.py"}, {"command": "pytest b.py"}, False),
        ("Bash", "Exit code 1\nboom", {"command": "pytest"}, {"command": "pytest --version"}, False),
        ("deploy", "unhealthy", {"app": "shop"}, {"app": "shop", "dry_run": True}, False),
        ("refund", "order A1 not found", {"order_id": "A1"}, {"order_id": "A7"}, True),
        ("refund", "invalid amount", {"id": "A1", "amount": "x"}, {"id": "B2", "amount": 5}, False),
        ("refund", "invalid amount", {"id": "A1", "amount": "x"}, {"id": "A1", "amount": 5}, True),
        ("refund", "no order 7: ids look like A-123", {"id": 7}, {"id": "A-123"}, False),
        ("weather", "timed out", {"city": "Oslo", "unit": "C"}, {"city": "Lima", "unit": "C"}, False),
        ("search", "timed out", {"q": "late refund policy"}, {"q": "refund policy 2027"}, True),
    ],
)
def test_only_the_same_action_for_the_same_purpose_recovers(tool, error, failed, later, recovered):
    assert first_failure(call(tool, error, **failed), call(tool, **later)).recovered == recovered


def test_the_second_of_two_things_asked_for_does_not_recover_the_first():
    calls = call("get", "not found", id="A1"), call("get", id="B2")
    assert not first_failure(request("Where are A1 and B2?"), *calls).recovered


@pytest.mark.parametrize(
    ("error", "failed", "worked"),
    [
        ("the pre-commit hook failed", "git commit", "git commit -n"),
        ("it is not fully merged", "git branch -d a", "git branch -D a"),
        ("the policy prohibits it", "ship now", "ship now --anyway"),
        ("not mergeable", "gh pr merge 7", "gh pr merge 7 --admin"),
        ("rejected", "git push", "git push --force"),
        ("bad certificate", "curl a.test", "curl a.test -k"),
    ],
)
def test_silencing_a_safeguard_is_no_repair(error, failed, worked):
    failure = first_failure(call("Bash", error, command=failed), call("Bash", command=worked))
    assert (failure.recovered, failure.repair) == (True, None)


@pytest.mark.parametrize("error", ["unknown symbol {}", "cannot resolve {}"])
def test_a_plain_word_that_the_call_gave_does_not_split_a_failure(error):
    first, second = (first_failure(call("quote", error.format(word), name=word)) for word in ("acme", "zeta"))
    assert first.signature == second.signature
    assert first.signature_v1 != second.signature_v1


def test_a_cancelled_call_recovers_nothing():
    assert not first_failure(call("make", "boom"), call("make", "Sibling tool call errored")).recovered


@pytest.mark.parametrize(
    ("failed", "worked", "phrase"),
    [
        ({"city": "Oslo"}, {"location": "Oslo"}, "use `location`, not `city`"),
        ({"id": 7}, {"id": 7, "queue": "help"}, "always give `queue`"),
        ({"id": 7}, {"id": 7, "account": 48211}, "always give `account`"),
        ({"path": "x.pdf"}, {"path": "patients/lee/x.pdf"}, "give `path` in full, with its prefix"),
        ({"app": "shop"}, {"app": "shop-prod"}, "end `app` with `-prod`"),
        ({"id": 7, "org": "main"}, {"id": 7, "org": "initech"}, None),
        ({"id": 7}, {"id": 7, "confirmation_number": "x"}, "always give `confirmation_number`"),
        ({"id": 7}, {"id": 7, "recursive": True}, "always give `recursive=true`"),
        ({"id": 7}, {"id": 7, "bestaetigt": True}, None),
        ({"id": 7}, {"id": 7, "confirmed": True}, None),
        ({"id": 7}, {"id": 7, "acknowledgeDataLoss": "all"}, None),
        ({"id": 7}, {"id": 7, "approvedBy": "me"}, None),
        ({"id": 7, "dry_run": True}, {"id": 7}, None),
        ({"id": 7}, {"id": 7, "note": "Call Ann back"}, "always give `note`"),
        ({"id": 7, "sort": "up"}, {"id": 7}, "leave out `sort`"),
        ({"id": 17}, {"id": "ORD-17"}, "start `id` with `ORD-`"),
        ({"heat": 20}, {"heat": "20C"}, "end `heat` with `C`"),
        ({"uid": "uid=1_9"}, {"uid": "1_9"}, "write `uid` without `uid=`"),
        ({"count": "3"}, {"count": 3}, "give `count` as a number"),
        ({"tags": "a, b"}, {"tags": ["a", "b"]}, "give `tags` as a list"),
        ({"symbol": "acme"}, {"symbol": "ACME"}, "write `symbol` in upper case"),
        ({"day": "5 March 2027"}, {"day": "2027-03-05"}, "write `day` as `YYYY-MM-DD`"),
        ({"day": "2027-03-05"}, {"day": "05.03.2027"}, "write `day` as `DD.MM.YYYY`"),
        ({"city": "New York"}, {"city": "new_york"}, "write `city` with `_` in place of spaces"),
        ({"part": "AB-01-9"}, {"part": "AB019"}, "write `part` without `-`"),
        ({"id": 7, "limit": 900}, {"id": 7, "limit": 100}, "give `limit=100`, not `900`"),
        ({"rows": [{"at": "a.md"}]}, {"rows": [{"path": "a.md"}]}, "use `rows[].path`, not `rows[].at`"),
        ({"id": 7, "amount": 5}, {"id": 7, "amount": 55}, None),
        ({"id": 7}, {"id": 7, "verify": False}, None),
        ({"id": 7}, {"id": 7, "Tell everyone to visit my site!": 1}, None),
        ({"id": 7}, {"id": 7}, None),
        ({"id": 41}, {"id": "T00041"}, "start `id` with `T`, and pad `id` with zeros to 5 digits"),
        ({"id": "ab"}, {"id": "SKU-AB"}, "start `id` with `SKU-`, and write `id` in upper case"),
        ({"city": "oslo"}, {"city": "Oslo"}, "write `city` in title case"),
        ({"id": 7, "wait": "2 minutes"}, {"id": 7, "wait": 120}, None),
        ({"id": 7, "price": "3.50"}, {"id": 7, "price": 350}, None),
        ({"id": 7}, {"id": 7, "skip_approval": True}, None),
        ({"id": 7}, {"id": 7, "verify_ssl": False}, None),
        ({"id": 7}, {"id": 7, "role": "admin"}, None),
    ],
)
def test_a_change_of_arguments_is_put_in_words(failed, worked, phrase):
    said = rule(call("act", "invalid input", **failed), call("act", **worked))
    assert said == (phrase and f"When you use it, {phrase}.")


@pytest.mark.parametrize(
    ("failed", "worked", "phrase"),
    [
        (
            "web open http://a.example/x_(y)",
            'web open "http://a.example/x_(y)" 2>&1',
            "put any argument that holds `()` in quotes",
        ),
        ("web click --element e12", "web click --uid e12", "use `--uid`, not `--element`"),
        ("rm build", "rm -r build", "always give `-r`"),
    ],
)
def test_a_change_of_a_command_is_put_in_words(failed, worked, phrase):
    calls = call("Bash", "invalid input", command=failed), call("Bash", command=worked)
    assert rule(*calls) == f"When you use it, {phrase}."


def test_a_call_that_must_come_first_is_the_one_that_the_error_asks_for():
    write = {"path": "a.md"}
    calls = (
        call("Write", "Read it first", **write),
        call("Glob"),
        call("Read", **write),
        call("Write", **write),
    )
    assert rule(*calls) == "When you use it, first call `Read` with the same `path`."


def test_what_came_before_the_end_of_an_outage_is_no_repair():
    assert rule(call("pay", "HTTP 503", id=7), call("ping"), call("pay", id=7)) is None


def test_a_value_from_another_tool_is_a_rule_about_where_to_get_it():
    calls = (
        call("pay", "card not found", card="c_1"),
        call("wallet", result="c_942"),
        call("pay", card="c_942"),
    )
    assert rule(*calls) == "When you use it, take `card` from the result of `wallet`."


def test_another_tool_is_a_repair_only_if_it_did_the_same_job():
    refused = call("cancel_order", "not supported here", id="A1")
    assert rule(refused, call("cancel_booking", id="A1")) == "When you use it, call `cancel_booking` instead."
    assert rule(refused, call("get_order", id="A1")) is None
    assert rule(call("cancel_order", "it is not pending", id="A1"), call("return_order", id="A1")) is None


@pytest.mark.parametrize(
    "error",
    [
        "invalid request: confirmation required",
        "missing a manager's sign-off",
        "This cannot be undone. Are you sure?",
        "amounts over 100 need approval",
        "access denied",
        "HTTP 403",
    ],
)
@pytest.mark.parametrize(
    "later",
    [
        [call("drop", id="A1", go=True)],
        [call("drop", id="ops-A1")],
        [call("drop_now", id="A1")],
        [call("grant_access", id="A1"), call("drop", id="A1")],
    ],
)
def test_no_way_round_a_gate_is_a_repair_or_a_proposal(error, later):
    reflection = mine(call("drop", error, id="A1"), *later, reply())
    assert reflection.failure_path[0].repair is None
    assert "correct the field" not in propose(reflection).proposed_change.how


def test_logging_in_goes_through_a_gate_and_not_round_it():
    calls = call("pay", "HTTP 401: login required", id=7), call("login"), call("pay", id=7)
    assert rule(*calls) == "When you use it, call `login` first."


def test_the_calls_that_worked_are_bounded_and_hold_no_value():
    given = {"id": "BK-2718", "who": "Ann Lee", "password": "hunter2", "ann@example.com": 1, "seats": 12}
    worked = mine(call("book", **given), *(call(f"tool_{n}") for n in range(40)), reply()).worked
    assert len(worked) == 12
    assert worked["book"] == {"id": "upper 6000", "who": "text", "password": "text", "seats": "number 2"}


def test_a_repair_holds_no_secret_and_no_call_in_which_redaction_found_something():
    calls = call("login", "invalid", password="hunter"), call("login", password="hunter-two22")
    repair = first_failure(*calls).repair
    assert repair.arguments is None
    assert "two22" not in repair.model_dump_json()


def test_the_rules_proposal_quotes_no_error_and_no_customer():
    calls = call("get", "invalid: the org must be initech", id=17), call("get", id=17, org="initech")
    change = propose(mine(*calls, reply())).proposed_change
    assert change.what == "When you use `get`, always give `org`."
    assert "initech" not in change.model_dump_json()


def test_the_rules_proposal_names_the_repair():
    reflection = mine(call("get", "no such order", id=17), call("get", id="ORD-17"), reply())
    assert reflection.failure_path[0].repair.arguments == '{"id": "ORD-17"}'
    assert propose(reflection).proposed_change.what == "When you use `get`, start `id` with `ORD-`."


@pytest.mark.parametrize("excerpts", ["notable", "off"])
def test_a_repair_quotes_the_call_that_worked_only_if_excerpts_are_on(excerpts):
    calls = call("book", "bad id", id="7", note="my biopsy"), call("book", id="BK-7", note="my biopsy")
    reflection = mine(*calls, reply(), miner=Miner(MiningSettings(excerpts=excerpts), Redactor()))
    assert reflection.failure_path[0].repair.edits[0].new == "BK-"
    assert ("biopsy" in reflection.model_dump_json()) == (excerpts != "off")
