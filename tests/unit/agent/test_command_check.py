import asyncio
import sys

import psutil
import pytest

from afterwit.agent import Budget, CommandCheck, refine_sync
from tests.support.processes import wait_for

SPAWN = "import subprocess, time; open('pid', 'w').write(str(subprocess.Popen(['sleep', '100']).pid))"


def python(code, *words, **options):
    return CommandCheck([sys.executable, "-S", "-c", code, *words], **options)


def has_ended(pid_file):
    try:
        return psutil.Process(int(pid_file.read_text())).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_failing_test_reaches_the_next_draft_which_passes(tmp_path):
    check = python(
        "exec(open('code.py').read()); assert x == 2, 'x is wrong'", cwd=tmp_path, write_to="code.py"
    )
    result = refine_sync(lambda said: f"x = {1 + ('x is wrong' in (said or ''))}", check, budget=Budget(3))
    assert (result.passed, result.output) == (True, "x = 2")


async def test_no_shell_reads_the_words_or_the_draft(tmp_path):
    verdict = await python("import sys; print(sys.argv[1], input())", "$(touch a)", cwd=tmp_path)("; touch b")
    assert (verdict.score, verdict.feedback, list(tmp_path.iterdir())) == (1, "$(touch a) ; touch b\n", [])
    with pytest.raises(ValueError, match="list of words"):
        CommandCheck("pytest -q")


async def test_a_timeout_fails_and_ends_the_children_though_the_input_is_unread(tmp_path):
    verdict = await python(f"{SPAWN}; time.sleep(100)", timeout=3, cwd=tmp_path)("x" * 1_000_000)
    assert (verdict.score, "timed out after 3 s" in verdict.feedback) == (0, True)
    wait_for(lambda: has_ended(tmp_path / "pid"), "the child to end", 10)


async def test_a_child_left_behind_neither_holds_up_the_verdict_nor_lives_on(tmp_path):
    assert (await python(SPAWN, cwd=tmp_path)("")).score == 1
    wait_for(lambda: has_ended(tmp_path / "pid"), "the child to end", 10)


async def test_cancellation_ends_the_children(tmp_path):
    pid = tmp_path / "pid"
    task = asyncio.create_task(python(f"{SPAWN}; time.sleep(100)", cwd=tmp_path)(""))
    await asyncio.to_thread(wait_for, lambda: pid.exists() and pid.read_text(), "the child to start")
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    wait_for(lambda: has_ended(pid), "the child to end", 10)


async def test_a_flood_keeps_its_start_and_its_end():
    verdict = await python("print('first'); print('noise\\n' * 2_000_000); print('last'); 1 / 0")("")
    assert len(verdict.feedback) < 17_000
    assert all(word in verdict.feedback for word in ("exited with 1", "first", "last", "ZeroDivisionError"))


async def test_a_missing_program_is_named_and_is_no_judgment():
    verdict = await CommandCheck(["./no-such-program"])("")
    assert (verdict.judged, "no-such-program could not be run" in verdict.feedback) == (False, True)


def test_a_failure_that_differs_only_in_its_timing_stalls():
    check = python("import sys, time; sys.exit(f'1 failed in {time.time() % 1:.6f}s')")
    assert refine_sync(str, check, budget=Budget(tries=9)).stopped_by == "stalled"
