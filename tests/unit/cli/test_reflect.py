"""`afterwit reflect`. The model, where there is one, is scripted."""

import json
import random
import select
import subprocess

import pytest

from afterwit.cli.main import main
from tests.support.data import ROOT
from tests.support.processes import AFTERWIT, environment
from tests.support.scripted_model import ScriptedModel
from tests.support.turns import by_trace, call, interleaved, numbered, plain_turn, reply, timed_out_twice


def lines(events):
    return "".join((event if isinstance(event, str) else json.dumps(event)) + "\n" for event in events)


@pytest.fixture
def reflect(tmp_path, capfd):
    def run(events, *flags):
        (file := tmp_path / "events.jsonl").write_text(lines(events))
        code = main(["reflect", str(file), *flags])
        return code, *capfd.readouterr()

    return run


def test_people_see_the_failure_path_and_the_proposal(reflect):
    code, out, err = reflect(timed_out_twice())
    assert code == 0
    assert "call 1   search: Elasticsearch timed out → retry" in out
    assert "call 2   search: Elasticsearch timed out → gave up" in out
    assert "proposal " in out
    assert err == "1 turn, 1 with failures\n"


def test_trace_text_cannot_drive_the_terminal(reflect):
    _, out, _ = reflect(
        numbered("a\x1b[2J", *call("t\x07", "bad\x1b]0;x\x07\n✓ forged"), reply(), agent="\x9b")
    )
    assert not {"\x1b", "\x07", "\x9b"} & set(out)
    assert "\n✓" not in out


def test_a_broken_line_is_named_and_the_rest_is_still_judged(reflect):
    code, out, err = reflect(
        [*plain_turn("a"), '{"trace_id": "b", "operation": ', *plain_turn("c")], "--json"
    )
    assert code == 2
    assert list(by_trace([json.loads(line) for line in out.splitlines()])) == ["a", "c"]
    assert "events.jsonl:7" in err


def test_swapped_repeated_and_log_lines_give_the_clean_files_result(reflect):
    events = [event | {"timestamp": 1_800_000_000 + event.pop("step")} for event in timed_out_twice()]
    messy = ["INFO starting", events[1], events[0], events[0], events[2], events[4], events[3], events[4]]
    assert reflect(messy, "--json")[:2] == reflect(events, "--json")[:2]


def test_a_turn_with_no_end_is_incomplete_and_its_recovery_unknown(reflect):
    reflection = json.loads(reflect(timed_out_twice()[:-1], "--json")[1])
    assert (reflection["outcome"], reflection["failure_path"][-1]["recovery"]) == ("incomplete", "unknown")


def test_the_summary_ranks_kinds_of_failure(reflect):
    turns = [
        timed_out_twice("a"),
        plain_turn("b", failures=1),
        numbered("c", *call("pay", "403 Forbidden"), reply()),
    ]
    kinds = [
        json.loads(line) for line in reflect(interleaved(turns, 3), "--summary", "--json")[1].splitlines()
    ]
    assert [(kind["tool"], kind["turns"], kind["recovered"]) for kind in kinds[:2]] == [
        ("search", 2, 1),
        ("pay", 1, 0),
    ]
    assert (
        "search · timeout · 2 turns · recovered in 1 (50%)" in reflect(interleaved(turns, 3), "--summary")[1]
    )


def test_a_small_backlog_still_gets_every_turn_its_critique(reflect):
    with ScriptedModel() as model:
        flags = [*model.flags, "--critique", "all", "--max-backlog", "2", "--concurrency", "2", "--json"]
        _, out, _ = reflect([event for n in range(20) for event in plain_turn(f"t{n}")], *flags)
    assert [json.loads(line)["source"] for line in out.splitlines()] == ["model"] * 20
    assert model.most_at_once <= 2


def test_a_defect_that_one_turn_brings_out_is_reported_and_spares_the_others(reflect, monkeypatch):
    from afterwit.mining import Miner

    read = Miner.activity_of
    monkeypatch.setattr(
        Miner, "activity_of", lambda self, turn: 1 / 0 if turn.ref.trace_id == "a" else read(self, turn)
    )
    code, out, err = reflect([*plain_turn("a"), *plain_turn("b")])
    assert (code, out.startswith("✓ b"), "ZeroDivisionError" in err) == (2, True, True)


@pytest.mark.parametrize(
    ("words", "cause"),
    [(["absent.jsonl"], "no such file"), ([str(ROOT / "docs")], "folder"), (["-", "--redact", "("], "(")],
)
def test_bad_usage_exits_2_with_the_cause(words, cause, capfd):
    assert main(["reflect", *words]) == 2
    assert cause in capfd.readouterr().err


def test_standard_input_is_judged_while_it_is_still_open():
    command = [*AFTERWIT, "reflect", "-", "--json"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment()
    ) as process:
        process.stdin.write(lines(timed_out_twice()))
        process.stdin.flush()
        assert select.select([process.stdout], [], [], 60)[0]
        assert json.loads(process.stdout.readline())["failures"] == 2
    assert process.returncode == 0


def test_a_wholly_shuffled_file_gives_whole_turns(reflect):
    events = [event for n in range(1000) for event in plain_turn(f"t{n}", failures=1)]
    random.Random(0).shuffle(events)
    found = [json.loads(line) for line in reflect(events, "--json")[1].splitlines()]
    assert [(each["tool_calls"], each["failures"]) for each in found] == [(2, 1)] * 1000
