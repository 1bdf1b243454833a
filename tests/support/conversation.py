"""One small run, for the tests that spell it in each format, and what must be read from it."""

import json

from afterwit.ingest.files import FileRecord, read_file
from tests.support.in_process import call

RULES, ASKED, ERROR, ANSWER = "Be exact.", "Where is order 7?", "ids look like A-7", "It has shipped."
WRONG, RIGHT = {"id": "7"}, {"id": "A-7"}
TOOL = {"name": "get_order", "description": "Finds an order.", "parameters": {"type": "object"}}


def openai_call(call_id, arguments):
    function = {"name": "get_order", "arguments": json.dumps(arguments)}
    return {"role": "assistant", "tool_calls": [{"id": call_id, "type": "function", "function": function}]}


CHAT = [
    {"role": "system", "content": RULES},
    {"role": "user", "content": ASKED},
    openai_call("a", WRONG),
    {"role": "tool", "tool_call_id": "a", "content": f"Error: {ERROR}"},
    openai_call("b", RIGHT),
    {"role": "tool", "tool_call_id": "b", "content": "shipped"},
    {"role": "assistant", "content": ANSWER},
]


def save(path, documents):
    path.write_text("\n".join(map(json.dumps, documents)))
    return path


def reflect(*paths):
    """The records that `reflect --json` prints, and the finished command."""
    done = call("reflect", "--json", "--excerpts", "all", *paths)
    return [json.loads(line) for line in done.stdout.splitlines()], done


def events_in(path):
    return [json.loads(found.value) for found in read_file(str(path)) if isinstance(found, FileRecord)]


def assert_is_the_run(*paths):
    [reflection], done = reflect(*paths)
    assert (done.returncode, done.stderr.splitlines()[:-1]) == (0, [])
    [failure] = reflection["failure_path"]
    assert (reflection["tool_calls"], reflection["outcome"]) == (2, "replied")
    assert (failure["tool"], ERROR in failure["error"], failure["recovered"]) == ("get_order", True, True)
    assert (reflection["excerpt"]["request"], reflection["excerpt"]["reply"]) == (ASKED, ANSWER)
    return reflection
