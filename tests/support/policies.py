"""A small policy file, and turns that keep or break it."""

import json

from tests.support.turns import call, numbered, reply, request

TEXT = "Never refund more than the order's total."
WITHIN_TOTAL = (
    'calls.exists(c, c.tool == "get_order" && c.args.id == args.id && args.amount <= c.result.total)'
)


def policy(require=WITHIN_TOTAL, tools=("issue_refund",), name="refund", text=TEXT, **fields):
    fields = {"id": name, "text": text, "require": require, "tools": tools} | fields
    return "[[policy]]\n" + "".join(
        f"{key} = {json.dumps(value)}\n" for key, value in fields.items() if value
    )


def refund(trace_id, amount, **shared):
    """The order's total is 50."""
    calls = [*call("get_order", result='{"total": 50}', id=7), *call("issue_refund", id=7, amount=amount)]
    return numbered(trace_id, request(), *calls, reply(), **{"agent": "shop"} | shared)


def written(path, *turns):
    path.write_text("".join(json.dumps(event) + "\n" for turn in turns for event in turn))
    return path
