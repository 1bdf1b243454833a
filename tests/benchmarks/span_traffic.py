"""Made-up spans in three dialects. As in real ones, each model span repeats the tools and all messages."""

import json
import random
from itertools import islice

from tests.support.spans import Trace

_SENTENCE = "the parcel left our depot on time and should reach its address within two working days of order"
_WORDS = _SENTENCE.split()
_TOOLS = ("search_docs", "get_order", "list_orders", "track_parcel", "get_customer", "list_invoices")
_CALLS_A_TURN = 3
SPANS_A_TURN = 2 * _CALLS_A_TURN + 2


def _prose(chance, size):
    return " ".join(chance.choices(_WORDS, k=size // 5))


def _declared(name):
    chance = random.Random(name)
    fields = {each: {"type": "string", "description": _prose(chance, 60)} for each in ("order", "query")}
    schema = {"type": "object", "properties": fields, "required": ["order"]}
    return {"name": name, "description": _prose(chance, 150), "parameters": schema}


_DECLARED = [_declared(name) for name in _TOOLS]
_INSTRUCTIONS = _prose(random.Random(0), 1500)


class GenAI:
    """OpenTelemetry's conventions. A message is given as OpenAI's API takes it."""

    def run(self, request, reply):
        return {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "support"}

    def model(self, sent, answer):
        return {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "openai",
            "gen_ai.request.model": "small",
            "gen_ai.tool.definitions": [{"type": "function", **tool} for tool in _DECLARED],
            "gen_ai.input.messages": list(map(self._message, sent)),
            "gen_ai.output.messages": [self._message(answer)],
            "gen_ai.usage.input_tokens": 900,
            "gen_ai.usage.output_tokens": 40,
        }

    def tool(self, call, result):
        return {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": call["name"],
            "gen_ai.tool.call.id": call["id"],
            "gen_ai.tool.call.arguments": call["arguments"],
            "gen_ai.tool.call.result": result,
        }

    def _message(self, message):
        if call := message.get("call"):
            part = {"type": "tool_call", **call}
        elif message["role"] == "tool":
            part = {"type": "tool_call_response", "id": message["id"], "response": message["content"]}
        else:
            part = {"type": "text", "content": message["content"]}
        return {"role": message["role"], "parts": [part]}


class OpenInference:
    """Each field of each message is an attribute."""

    def run(self, request, reply):
        return {
            "openinference.span.kind": "AGENT",
            "agent.name": "support",
            "input.value": request,
            "output.value": reply,
        }

    def model(self, sent, answer):
        attributes = {
            "openinference.span.kind": "LLM",
            "llm.model_name": "small",
            "llm.invocation_parameters": {"model": "small", "temperature": 0},
            "input.value": {"messages": sent},
            "input.mime_type": "application/json",
            "output.value": {"choices": [{"message": answer}]},
            "output.mime_type": "application/json",
            "llm.token_count.prompt": 900,
            "llm.token_count.completion": 40,
        }
        for number, tool in enumerate(_DECLARED):
            attributes[f"llm.tools.{number}.tool.json_schema"] = {"type": "function", "function": tool}
        for side, messages in (("input", sent), ("output", [answer])):
            for number, message in enumerate(messages):
                for name, value in self._fields(message).items():
                    attributes[f"llm.{side}_messages.{number}.message.{name}"] = value
        return attributes

    def tool(self, call, result):
        return {
            "openinference.span.kind": "TOOL",
            "tool.name": call["name"],
            "input.value": call["arguments"],
            "output.value": result,
        }

    def _fields(self, message):
        fields = {
            "role": message["role"],
            "content": message.get("content"),
            "tool_call_id": message.get("id"),
        }
        if call := message.get("call"):
            fields["tool_calls.0.tool_call.id"] = call["id"]
            fields["tool_calls.0.tool_call.function.name"] = call["name"]
            fields["tool_calls.0.tool_call.function.arguments"] = call["arguments"]
        return fields


class Vercel:
    def run(self, request, reply):
        return {
            "ai.operationId": "ai.generateText",
            "ai.telemetry.functionId": "support",
            "ai.prompt": {"system": _INSTRUCTIONS, "prompt": request},
            "ai.response.text": reply,
        }

    def model(self, sent, answer):
        call = answer.get("call")
        return {
            "ai.operationId": "ai.generateText.doGenerate",
            "ai.model.id": "small",
            "ai.prompt.tools": [json.dumps({"type": "function", **tool}) for tool in _DECLARED],
            "ai.prompt.messages": list(map(self._message, sent)),
            "ai.response.text": answer.get("content"),
            "ai.response.toolCalls": call and [self._call(call)],
            "ai.response.finishReason": "tool-calls" if call else "stop",
            "ai.usage.inputTokens": 900,
            "ai.usage.outputTokens": 40,
        }

    def tool(self, call, result):
        return {
            "ai.operationId": "ai.toolCall",
            "ai.toolCall.name": call["name"],
            "ai.toolCall.id": call["id"],
            "ai.toolCall.args": call["arguments"],
            "ai.toolCall.result": result,
        }

    def _call(self, call):
        return {"toolCallId": call["id"], "toolName": call["name"], "input": call["arguments"]}

    def _message(self, message):
        if call := message.get("call"):
            part = {"type": "tool-call", **self._call(call)}
        elif message["role"] == "tool":
            output = {"type": "text", "value": message["content"]}
            part = {"type": "tool-result", "toolCallId": message["id"], "output": output}
        else:
            part = {"type": "text", "text": message["content"]}
        return {"role": message["role"], "content": [part]}


DIALECTS = {"GenAI": GenAI(), "OpenInference": OpenInference(), "Vercel": Vercel()}


def conversation(dialect, chance):
    """An export request for each turn, without end. One turn in ten has a failed call."""
    sent, session = [{"role": "system", "content": _INSTRUCTIONS}], f"chat-{chance.getrandbits(40):x}"
    while True:
        trace, order = Trace(chance.getrandbits(128)), str(chance.randrange(10_000, 99_999))
        request, reply = f"Where is order {order}? {_prose(chance, 100)}", _prose(chance, 300)
        sent.append({"role": "user", "content": request})
        run = trace.span(None, 0, 1000, dialect.run(request, reply) | {"session.id": session})
        for number, tool in enumerate(chance.sample(_TOOLS, _CALLS_A_TURN)):
            arguments = json.dumps({"order": order, "query": _prose(chance, 30)})
            call = {"id": f"call_{chance.getrandbits(64):x}", "name": tool, "arguments": arguments}
            asks, start = {"role": "assistant", "call": call}, 100 * number
            trace.span(run, start + 1, start + 50, dialect.model(sent, asks))
            result = json.dumps({"order": order, "status": "open", "note": _prose(chance, 400)})
            error = None
            if number == 1 and chance.random() < 0.1:
                result = error = f"Request {chance.getrandbits(40):x} timed out"
            trace.span(run, start + 51, start + 90, dialect.tool(call, result), error=error)
            sent += [asks, {"role": "tool", "id": call["id"], "content": result}]
        answer = {"role": "assistant", "content": reply}
        trace.span(run, 900, 990, dialect.model(sent, answer))
        sent.append(answer)
        yield trace.protobuf()


def requests(turns, turns_a_conversation=3, dialects=tuple(DIALECTS)):
    chance = random.Random(0)
    for number, done in enumerate(range(0, turns, turns_a_conversation)):
        dialect = DIALECTS[dialects[number % len(dialects)]]
        yield from islice(conversation(dialect, chance), min(turns_a_conversation, turns - done))
