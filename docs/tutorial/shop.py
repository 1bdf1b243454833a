"""Prints made-up transcripts of a shop's support agent, for docs/tutorial.md.

Usage: python shop.py RELEASE

In release 1.0, `get_order` refuses an order number that lacks its prefix. Later releases accept it.
"""

import json
import sys

TURNS = 200


def call(order_id: str, result: str) -> list[dict[str, object]]:
    function = {"name": "get_order", "arguments": json.dumps({"order_id": order_id})}
    return [
        {"role": "assistant", "tool_calls": [{"id": order_id, "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": order_id, "content": result},
    ]


def transcript(release: str, number: int) -> dict[str, object]:
    order = str(48000 + number)
    forgets_prefix = number % 5 == 0
    messages: list[dict[str, object]] = [{"role": "user", "content": f"Where is my order {order}?"}]
    if forgets_prefix and release == "1.0":
        messages += call(order, f"Error: order {order} not found")
        messages += call(f"ORD-{order}", "Shipped")
    else:
        messages += call(order if forgets_prefix else f"ORD-{order}", "Shipped")
    messages.append({"role": "assistant", "content": "It is on its way."})
    return {"id": f"{release}-{number}", "agent": "shop", "agent_version": release, "messages": messages}


if __name__ == "__main__":
    for number in range(TURNS):
        print(json.dumps(transcript(sys.argv[1], number)))
