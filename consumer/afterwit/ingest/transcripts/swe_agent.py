"""The trajectories of SWE-agent and mini-swe-agent, whose calls may be plain text."""

import re
from collections.abc import Iterator
from typing import Any, Final

from afterwit.ingest.messages.blocks import plain_result
from afterwit.ingest.messages.parts import answer, call, field, objects, text_field
from afterwit.ingest.numbering import Document
from afterwit.text.values import as_text

# SWE-agent's own commands. Any other is the shell's.
_COMMAND: Final = re.compile(
    r"(?:str_replace_editor|edit|insert|open|create|goto|scroll_(?:up|down)|search_(?:dir|file)|find_file)\b"
)
# It records no exit code, so only these wordings show that a command failed.
_FAILED: Final = re.compile(
    r"\A(?:Your proposed edit has introduced|No replacement was performed|Invalid `|EXECUTION TIMED OUT"
    r"|(?:File|Directory) \S+ not found|The path \S+ does not exist|The command .{0,500} was cancelled)"
    r"|^Traceback \(most recent call last\):\n(?: .*\n){1,200}+[\w.]+(?:Error|Exception)\b.*\s*\Z",
    re.MULTILINE,
)
_CODE_BLOCK: Final = re.compile(r"```(?:bash|mswea_bash_command)\s*\n(.*?)(?:\n```|\Z)", re.DOTALL)
_RETURNED: Final = re.compile(r"<returncode>(-?\d{1,3})</returncode>\s*(?:<output>\n?)?")
_SUBMITS: Final = re.compile(r"(?:submit|exit\w*)\s*$|echo (?:COMPLETE_TASK|MINI_SWE_AGENT)_\w*FINAL_OUTPUT")


def runs(document: Document) -> list[Document] | None:
    steps = objects(document.get("trajectory"))
    if steps and steps[0].keys() >= {"action", "observation"}:
        agent, messages = "swe-agent", list(_steps(steps, objects(document.get("history"))))
    elif str(document.get("trajectory_format")).startswith("mini-swe-agent"):
        agent, messages = None, list(_mini_messages(objects(document.get("messages"))))
    else:
        return None
    info = document.get("info")
    status, stats = text_field(info, "exit_status"), field(info, "model_stats")
    is_submitted = (status or "").lower() == "submitted"
    if is_submitted:
        messages.append({"role": "assistant", "content": text_field(info, "submission") or status})
    run = {
        "agent": agent,
        "agent_version": field(info, "swe_agent_version", "mini_version"),
        "messages": messages,
        "usage": {"input": field(stats, "tokens_sent"), "output": field(stats, "tokens_received")},
        "cost_usd": field(stats, "instance_cost"),
        "ended_with": {"error": f"the run was stopped: {status}"} if status and not is_submitted else None,
    }
    return [document | run | {"history": None, "trajectory": None}]


def _steps(steps: list[Document], history: list[Document]) -> Iterator[Document]:
    for message in (each for each in history if not each.get("is_demo")):
        if message.get("role") not in ("system", "user"):
            break
        yield message
    for step in steps:
        action, output = as_text(step.get("action")).strip(), as_text(step.get("observation"))
        yield {"role": "assistant", "content": step.get("thought")}
        if action and not _SUBMITS.match(action):
            own = _COMMAND.match(action)
            yield call(None, own[0] if own else "bash", {"command": action})
            yield answer(None, output, failed=bool(_FAILED.search(output.replace("\xa0", " "))))


def _mini_messages(messages: list[Document]) -> Iterator[Document]:
    is_waiting = has_submitted = False
    for message in messages:
        role, text = message.get("role"), as_text(plain_result(message.get("content")))
        if role == "exit" or has_submitted:
            continue
        if role == "assistant":
            actions = objects(field(message.get("extra"), "actions"))
            commands: list[Any] = [each.get("command") for each in actions] or _CODE_BLOCK.findall(text)
            has_submitted = message is messages[-2:][0] and any(
                _SUBMITS.match(str(each)) for each in commands
            )
            is_waiting = len(commands) == 1 and not message.get("tool_calls") and not has_submitted
            yield message | {"tool_calls": None} if has_submitted else message
            if is_waiting:
                yield call(None, "bash", {"command": commands[0]})
        elif role == "tool" or (role == "user" and is_waiting):
            is_waiting, returned = False, _RETURNED.match(text)
            if returned:
                text = f"Exit code {returned[1]}\n{text[returned.end() :].removesuffix('</output>')}"
            # In plain text, anything else is the notice of a timeout.
            yield answer(message.get("tool_call_id"), text, failed=role == "user" and not returned)
        else:
            yield message
