"""Has a model draft policies from what an agent was told, and writes them as TOML."""

import glob
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any, Final, NamedTuple

from pydantic import ValidationError

from afterwit.contracts.critique import closed_object
from afterwit.contracts.policies import StatedPolicy
from afterwit.critique.prompt import wording
from afterwit.critique.prompt.data_lines import data_line, fenced, fitting
from afterwit.critique.replies import extract_json
from afterwit.errors import Retry
from afterwit.llm.errors import ModelError
from afterwit.llm.model import Model
from afterwit.mining import MinedTurn
from afterwit.policies.expressions import BadExpression, as_value
from afterwit.policies.loading import Policy
from afterwit.text.plain import plain_line
from afterwit.text.redaction import Redactor
from afterwit.text.values import as_text

_MOST_DRAFTS: Final = 20
_MOST_TOOLS: Final = 100
_LONGEST_INSTRUCTIONS: Final = 30_000
_LONGEST_VALUE: Final = 2_000
_SECTION_TOKENS: Final = 10_000
_REPLY_TOKENS: Final = 4_000

_TEXT: Final = {"type": "string"}
_POLICY: Final = closed_object(id=_TEXT, tools={"type": "array", "items": _TEXT}, text=_TEXT, require=_TEXT)
_SCHEMA: Final = closed_object(policies={"type": "array", "items": _POLICY})
_FOR_ALL: Final = f"Write up to {_MOST_DRAFTS} policies, the most harmful to break first."
_FOR_AN_ISSUE: Final = "Write one policy that flags the turns in <issue>, and no good turn."
_REPAIR: Final = "These could not be used. Answer again in the same form, with only these, corrected."


@dataclass
class AgentSample:
    """What a model is shown of one agent: its latest instructions, and a call of each tool. Redacted."""

    name: str
    instructions: str | None = None
    tools: dict[str, str] = field(default_factory=dict)
    calls: dict[str, str] = field(default_factory=dict)
    _raw_instructions: Any = None

    def add(self, mined: MinedTurn, redactor: Redactor) -> None:
        instructions = mined.turn.instructions
        calls = {call.tool: call for call in mined.calls if call.end is not None and call.error is None}
        new = [call for tool, call in calls.items() if tool not in self.calls][
            : _MOST_TOOLS - len(self.calls)
        ]
        tools = [tool for tool in mined.turn.declared_tools if tool.name not in self.tools]
        tools = tools[: _MOST_TOOLS - len(self.tools)]
        if not (new or tools or instructions not in (None, self._raw_instructions)):
            return
        inputs = (value for call in mined.calls for value in (call.request.arguments, call.result))
        redactor = redactor.knowing(inputs, mined.people)
        if instructions:
            self._raw_instructions = instructions
            self.instructions = redactor.clip_middle(as_text(instructions), _LONGEST_INSTRUCTIONS)
        for tool in tools:
            self.tools[tool.name] = _line(
                redactor, name=tool.name, description=tool.description, parameters=tool.parameters
            )
        for call in new:
            arguments, result = as_value(call.request.arguments), _shortened(as_value(call.result))
            self.calls[call.tool] = _line(redactor, tool=call.tool, args=arguments, result=result)


class Draft(NamedTuple):
    """It has either a `policy`, or a `problem`."""

    written: dict[str, Any]
    policy: Policy | None
    problem: str = ""


class Drafter:
    def __init__(self, model: Model, redactor: Redactor) -> None:
        self._model = model
        self._redactor = redactor
        self._ids: set[str] = set()

    async def draft(self, agent: AgentSample, issue: Sequence[dict[str, Any]] = ()) -> list[Draft]:
        """`issue` is its title and examples. Drafts that do not compile go back to the model once."""
        sections = {
            "tools": agent.tools.values(),
            "sample_calls": agent.calls.values(),
            "issue": [_line(self._redactor, **each) for each in issue],
        }
        data = [fenced("instructions", [data_line({"text": agent.instructions})])] * bool(agent.instructions)
        data += (fenced(tag, fitting(lines, _SECTION_TOKENS)) for tag, lines in sections.items() if lines)
        task = files(__package__).joinpath("drafting.txt").read_text(encoding="utf-8")
        messages = [
            {
                "role": "system",
                "content": f"{task}\n{_FOR_AN_ISSUE if issue else _FOR_ALL}\n\n{wording('data')}",
            },
            {"role": "user", "content": "\n\n".join(data)},
        ]
        reply, written = await self._ask(messages)
        drafts = [self._compiled(each, agent.name) for each in written or ()]
        problems = [
            data_line({"id": each.written.get("id"), "problem": each.problem})
            for each in drafts
            if each.problem
        ]
        if written is not None and not problems:
            return drafts
        problems = problems or [
            data_line({"problem": "the answer holds no whole JSON object with `policies`"})
        ]
        messages.append({"role": "assistant", "content": reply or "(no answer)"})
        messages.append({"role": "user", "content": f"{_REPAIR}\n{fenced('problems', problems)}"})
        try:
            _, again = await self._ask(messages)
        except Retry:
            if not drafts:
                raise
            return drafts
        if again is None and written is None:
            raise Retry(f"{self._model.name} twice answered with no policies")
        sound = [each for each in drafts if each.policy]
        kept = [each.written.get("id") for each in sound]
        repaired = [self._compiled(each, agent.name) for each in again or () if each.get("id") not in kept]
        retried = [each.written.get("id") for each in repaired]
        return (
            sound
            + repaired
            + [each for each in drafts if each.problem and each.written.get("id") not in retried]
        )

    async def _ask(self, messages: list[dict[str, str]]) -> tuple[str, list[dict[str, Any]] | None]:
        try:
            reply = (await self._model.complete(messages, _SCHEMA, _REPLY_TOKENS)).text
        except ModelError as error:
            raise Retry(f"{self._model.name} failed: {self._redactor.clip(str(error), 300)}") from None
        lists = [each["policies"] for each in extract_json(reply) if isinstance(each.get("policies"), list)]
        return reply, [each for each in lists[-1][:_MOST_DRAFTS] if isinstance(each, dict)] if lists else None

    def _compiled(self, written: dict[str, Any], agent: str) -> Draft:
        fields = {name: written.get(name) or None for name in ("id", "tools", "text", "require")}
        try:
            stated = StatedPolicy.model_validate(fields | {"agent": glob.escape(agent)})
            texts = stated.id, stated.text, stated.require, *(stated.tools or ())
            if not all(" ".join(text.split()).isprintable() for text in texts):
                raise BadExpression("it holds an invisible character")
            policy = Policy(stated)
        except ValidationError as error:
            return Draft(
                written, None, "; ".join(f"{each['loc'][0]}: {each['msg']}" for each in error.errors())
            )
        except BadExpression as error:
            return Draft(written, None, str(error))
        while policy.id in self._ids:
            policy.id = f"{policy.id[:90]}-{len(self._ids) + 1}"
        self._ids.add(policy.id)
        return Draft(written, policy)


def toml_lines(policy: Policy) -> Iterator[str]:
    stated = policy.stated
    yield "[[policy]]"
    for name, value in (
        ("id", policy.id),
        ("agent", stated.agent),
        ("tools", stated.tools),
        ("text", policy.text),
    ):
        if value:
            yield f"{name} = {json.dumps(value, ensure_ascii=False)}"
    lines = stated.require.split("\n")
    if "'''" in stated.require or not all(map(str.isprintable, lines)):
        yield f"require = {json.dumps(stated.require, ensure_ascii=False)}"
    else:
        yield "\n".join(["require = '''", *lines, "'''"])


def comment(text: str) -> str:
    return f"# {plain_line(text)[:1000]}"


def _line(redactor: Redactor, **fields: Any) -> str:
    def shown(value: Any) -> Any:
        text = as_text(value)
        return (
            redactor.value(value)
            if len(text) <= _LONGEST_VALUE
            else redactor.clip_middle(text, _LONGEST_VALUE)
        )

    return data_line({name: shown(value) for name, value in fields.items()})


def _shortened(value: Any, depth: int = 0) -> Any:
    """Two items show the form of a list."""
    if isinstance(value, list) and depth < 20:
        return [_shortened(each, depth + 1) for each in value[:2]]
    if isinstance(value, dict) and depth < 20:
        return {name: _shortened(each, depth + 1) for name, each in value.items()}
    return value
