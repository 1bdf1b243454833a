"""The result files of Inspect and tau2-bench, which hold many runs, each with its verdict."""

from collections.abc import Iterator
from typing import Any, Final

from afterwit.ingest.messages.parts import field, objects, text_field
from afterwit.ingest.numbering import Document
from afterwit.mining.calls.purposes import FINAL_ANSWER
from afterwit.text.values import as_text

_GRADES: Final = {"C": "correct", "I": "incorrect"}
_ATTACHMENT: Final = "attachment://"
_DEEPEST: Final = 10


def inspect_runs(log: Document) -> list[Document] | None:
    """Also takes one sample, as an unpacked `.eval` file has it."""
    if log.keys() >= {"epoch", "target", "messages"}:
        return [_sample(log, {})]
    if isinstance(log.get("eval"), dict) and (samples := objects(log.get("samples"))):
        return [_sample(sample, log["eval"]) for sample in samples]
    return None


def _sample(sample: Document, about: Document) -> Document:
    name = (text_field(about, "eval_id", "run_id", "created"), sample.get("id"), sample.get("epoch"))
    limit = sample.get("limit") and f"the run reached its {text_field(sample['limit'], 'type')} limit"
    usage: dict[str, int] = {}
    for counts in _values(sample.get("model_usage")).values():
        for kind, count in _values(counts).items():
            usage[kind] = usage.get(kind, 0) + (count if type(count) is int else 0)
    messages = _attached(sample.get("messages"), _values(sample.get("attachments")))
    return {
        "id": text_field(sample, "uuid") or "-".join(filter(None, map(as_text, name))),
        "agent": about.get("task"),
        "timestamp": sample.get("started_at") or about.get("created"),
        "model": about.get("model"),
        "usage": usage,
        "messages": [_with_answer(message) for message in objects(messages)],
        "ended_with": {"error": text_field(sample.get("error"), "message") or limit},
        "evaluations": [
            {"name": scorer, "score": field(score, "value"), "explanation": field(score, "explanation")}
            | {"label": _GRADES.get(str(field(score, "value")))}
            for scorer, score in _values(sample.get("scores")).items()
        ],
    }


def _values(value: Any) -> Document:
    return value if isinstance(value, dict) else {}


def _attached(value: Any, attachments: Document, depth: int = 0) -> Any:
    """Long texts and images may be kept once, beside the messages."""
    if not attachments or depth > _DEEPEST:
        return value
    if isinstance(value, dict):
        return {name: _attached(each, attachments, depth + 1) for name, each in value.items()}
    if isinstance(value, list):
        return [_attached(each, attachments, depth + 1) for each in value]
    is_link = isinstance(value, str) and value.startswith(_ATTACHMENT)
    return attachments.get(value.removeprefix(_ATTACHMENT), value) if is_link else value


def _with_answer(message: Document) -> Document:
    """Inspect's agents reply by calling `submit`."""
    calls = [
        call | {"function": FINAL_ANSWER} if call.get("function") == "submit" else call
        for call in objects(message.get("tool_calls"))
    ]
    return message | {"tool_calls": calls}


def tau2_runs(results: Document) -> list[Document] | None:
    simulations = [results] if "reward_info" in results else objects(results.get("simulations"))
    if not (simulations and "messages" in simulations[0]):
        return None
    domain = field(results.get("info"), "environment_info")
    return [
        {name: each.get(name) for name in ("id", "timestamp")}
        | {
            "agent": field(domain, "domain_name"),
            "instructions": field(domain, "policy"),
            "messages": list(_tau2_messages(objects(each.get("messages")))),
            "reward": field(each.get("reward_info"), "reward"),
            "ended_with": {"error": _broke_off(text_field(each, "termination_reason"))},
        }
        for each in simulations
    ]


def _broke_off(reason: str | None) -> str | None:
    return None if reason in (None, "user_stop", "agent_stop") else f"the run was stopped: {reason}"


def _tau2_messages(messages: list[Document]) -> Iterator[Document]:
    """The simulated user has tools and tokens too, which are not the agent's."""
    for message in (each for given in messages for each in objects(given.get("tool_messages") or given)):
        if message.get("role") == "user":
            yield {"role": "user", "content": message.get("content")}
        elif message.get("role") != "tool":
            yield message | {"cost_usd": message.get("cost")}
        elif message.get("requestor") != "user":
            yield {"tool_call_id": message.get("id")} | message
