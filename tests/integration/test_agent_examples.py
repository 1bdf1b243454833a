"""Runs the examples of docs/agent.md and docs/policies.md from their own text. The models are scripted."""

import json
import re
import subprocess
import sys

import pytest

from afterwit.contracts.lessons import LessonText
from afterwit.learning.lessons.memory_file import render_memory
from tests.support.data import ROOT
from tests.support.processes import afterwit, environment
from tests.support.scripted_model import MODEL, Reply, ScriptedModel

LITELLM, PYDANTIC_AI = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "agent.md").read_text(), re.DOTALL)
POLICY_FILE, GUARDED = re.findall(
    r"```(?:toml|python)\n(.*?)```", (ROOT / "docs/policies.md").read_text(), re.DOTALL
)

OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_MODE": "PRODUCTION",
    "NO_PROXY": "127.0.0.1",
}
# Ends the example before it looks up or connects to anything but loopback.
ONLY_LOOPBACK = """
import os, runpy, sys

def audit(event, arguments):
    if event in ("socket.getaddrinfo", "socket.connect"):
        host = arguments[0] if event == "socket.getaddrinfo" else arguments[1][0]
        if host not in ("127.0.0.1", b"127.0.0.1"):
            print("outside request:", host, file=sys.stderr, flush=True)
            os._exit(3)

sys.addaudithook(audit)
runpy.run_path("example.py")
"""


@pytest.fixture
def run_example(tmp_path):
    """Returns what the example printed, and the reflection of its turn."""

    def run(source, **variables):
        (tmp_path / "example.py").write_text(source)
        lessons = [LessonText(lesson_id="a1", text="Ask for the order number.")]
        (tmp_path / "MEMORY.md").write_text(render_memory("support", lessons))
        ran = subprocess.run(
            [sys.executable, "-c", ONLY_LOOPBACK],
            cwd=tmp_path,
            env=environment(**OFFLINE, **variables),
            capture_output=True,
            text=True,
            timeout=180,
        )
        assert ran.returncode == 0, ran.stderr
        return ran.stdout, json.loads(afterwit("reflect", tmp_path / "traces.jsonl", "--json").stdout)

    return run


def calling(tool):
    call = {"id": "c1", "type": "function", "function": {"name": tool, "arguments": '{"query": "refund"}'}}
    choice = {
        "index": 0,
        "message": {"role": "assistant", "tool_calls": [call]},
        "finish_reason": "tool_calls",
    }
    return Reply(body={"id": "scripted", "object": "chat.completion", "created": 0, "choices": [choice]})


def test_the_litellm_loop_recalls_traces_and_escapes_its_loop(run_example):
    with ScriptedModel() as model:
        model.script(calling("lookup"), *[calling("search")] * 3, "I found no refund.")
        printed, reflection = run_example(
            LITELLM, MODEL=MODEL, OPENAI_BASE_URL=model.url, OPENAI_API_KEY="none"
        )
    system, *_, last = model.requests[-1]["messages"]
    assert printed == "I found no refund.\n"
    assert "`search` 3 times" in last["content"]
    assert (reflection["outcome"], reflection["tool_calls"], reflection["failures"]) == ("replied", 4, 1)
    assert (reflection["loops"], reflection["corrections"]["escapes"]) == (
        [{"tool": "search", "count": 3}],
        1,
    )
    assert reflection["lessons"]["shown" if "order number" in system["content"] else "withheld"] == ["a1"]


def test_the_pydantic_ai_agent_reads_the_tools_signature_and_is_traced(run_example):
    printed, reflection = run_example(PYDANTIC_AI, MODEL="test")
    assert "Order 0 was refunded on 3 May." in printed
    assert (reflection["agent"], reflection["outcome"], reflection["tool_calls"]) == ("support", "replied", 1)
    assert reflection["corrections"]["scores"] == [1.0]


def test_the_guard_refuses_a_pydantic_ai_agents_call_and_lets_its_next_through(run_example, tmp_path):
    (tmp_path / "policies.toml").write_text(POLICY_FILE)
    script = """
from pydantic_ai import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
steps = [ToolCallPart("get_order", {"id": 7})]
steps += [ToolCallPart("issue_refund", {"id": 7, "amount": amount}) for amount in (80, 50)]
steps += [TextPart("Done.")]
def scripted(messages, _):
    print(messages[-1].parts[-1].content)
    return ModelResponse([steps.pop(0)])
"""
    printed, reflection = run_example(
        script + GUARDED.replace('os.environ["MODEL"]', "FunctionModel(scripted)")
    )
    assert printed.splitlines()[2:] == ["Refused: Never refund more than the order's total.", "Refunded."]
    assert [(each["tool"], each["category"]) for each in reflection["failure_path"]] == [
        ("issue_refund", "blocked")
    ]
