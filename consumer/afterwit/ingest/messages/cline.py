"""The history of Cline and its forks, where a call may be XML, and its result is text in the user's name."""

import re
from collections.abc import Iterator
from typing import Any, Final

from afterwit.ingest.messages.blocks import plain_result
from afterwit.ingest.messages.parts import field, objects, text_field, type_of
from afterwit.ingest.numbering import Document
from afterwit.text.values import as_text

_SURROUNDINGS: Final = ("<environment_details>", "# TODO LIST", "# task_progress")
_RESULT: Final = re.compile(r"\[(\w+)(?:[ :].{0,20000}?)?\] Result:\s*", re.DOTALL)
_INTERRUPTS: Final = re.compile(r"\[TASK RESUMPTION]|\[ERROR]|<user_message>|<feedback>|Skipping tool")
_XML_CALL: Final = re.compile(r"^<(?!task_progress)([a-z]+(?:_[a-z]+)+)>", re.MULTILINE)
_XML_ARGUMENT: Final = re.compile(r"<(\w+)>(.*?)(?:</\1>|\Z)", re.DOTALL)
_FAILED: Final = re.compile(
    r"The tool execution failed with the following error:\s*<error>\s*(.*?)(?:\n</error>|\Z)"
    r"|(?:Command failed|The user denied this operation).*",
    re.DOTALL,
)
_EXIT_CODE: Final = re.compile(
    r"Command (?:failed with exit code|executed.{0,400}?Exit code:) (\d{1,3})", re.S
)
# The tools by which the agent speaks, and the argument that holds its words.
_SPEECH: Final = {
    "attempt_completion": "result",
    "ask_followup_question": "question",
    **dict.fromkeys(("plan_mode_respond", "plan_mode_response", "act_mode_respond"), "response"),
}
_USERS_WORDS: Final = re.compile(r"<(feedback|answer|user_message)>\s*(.*?)\s*(?:</\1>|\Z)", re.DOTALL)


def claims(messages: list[Any]) -> bool:
    texts = (str(block.get("text")) for each in messages[:3] for block in objects(field(each, "content")))
    return any(text.lstrip().startswith((_SURROUNDINGS[0], "<task>")) for text in texts) and any(
        _RESULT.match(str(block.get("text"))) or block.get("name") in tuple(_SPEECH)
        for each in messages
        for block in objects(field(each, "content"))
    )


def as_messages(messages: list[Any]) -> Iterator[Any]:
    waiting: list[Document] = []
    yield messages[0]
    for message in messages[1:]:
        content = field(message, "content")
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else objects(content)
        if field(message, "role") == "assistant":
            blocks = [each for block in blocks for each in _with_xml_call(block)]
            waiting = [block for block in blocks if type_of(block) == "tool_use"]
            yield message | {"content": list(map(_spoken, blocks))}
        elif field(message, "role") == "user":
            yield message | {"content": list(_answers(blocks, waiting))}
        else:
            yield message


def _with_xml_call(block: Document) -> list[Document]:
    text = as_text(block.get("text"))
    if not (tag := _XML_CALL.search(text)):
        return [block]
    inside = text[tag.end() :].partition(f"</{tag[1]}>")[0]
    arguments = {name: value.strip() for name, value in _XML_ARGUMENT.findall(inside)}
    return [block | {"text": text[: tag.start()]}, {"type": "tool_use", "name": tag[1], "input": arguments}]


def _spoken(block: Document) -> Document:
    argument = _SPEECH.get(str(block.get("name")))
    return {"text": text_field(block.get("input"), argument)} if argument else block


def _answers(blocks: list[Document], waiting: list[Document]) -> Iterator[Document]:
    """A result runs from its heading to the next heading."""
    results: list[tuple[Document, list[str]]] = []
    for block in blocks:
        text = as_text(plain_result(field(block, "text", "content"))).replace("\xa0", " ")
        heading = _RESULT.match(text)
        if heading or type_of(block) == "tool_result":
            call = _take(waiting, block.get("tool_use_id"), heading and heading[1])
            results.append(
                (call | {"is_error": block.get("is_error")}, [text[heading.end() if heading else 0 :]])
            )
        elif text.lstrip().startswith(_SURROUNDINGS):
            continue
        elif results:
            results[-1][1].append(text)
        elif waiting and _FAILED.match(text):
            results.append((waiting.pop(0), [text]))
        elif waiting and text and str(waiting[0].get("name")) not in _SPEECH and not _INTERRUPTS.search(text):
            yield block | {"type": "unheaded_result"}  # No reader knows that kind, so it is reported.
        else:
            yield block
    for call, texts in results:
        text = "\n".join(filter(None, texts))
        if str(call.get("name")) not in _SPEECH:
            yield _result(call, text)
        elif words := _USERS_WORDS.search(text):
            yield {"text": words[2]}


def _take(waiting: list[Document], call_id: Any, tool: str | None) -> Document:
    for index, call in enumerate(waiting):
        if call.get("id") == call_id if call_id else call.get("name") == tool:
            return waiting.pop(index)
    return {"id": call_id, "name": tool}


def _result(call: Document, text: str) -> Document:
    result = {"type": "tool_result", "tool_use_id": call.get("id"), "name": call.get("name")}
    if exited := _EXIT_CODE.match(text):
        return result | {"content": f"Exit code {exited[1]}\n{text.partition('Output:')[2].strip()}"}
    failed = _FAILED.match(text)
    return result | {
        "content": (failed and failed[1]) or text,
        "is_error": bool(failed or call.get("is_error")),
    }
