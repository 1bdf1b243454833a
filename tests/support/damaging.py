"""Damages a document at a place that Hypothesis picks."""

import json

from hypothesis import strategies as st


def with_one_field_replaced(original, value, data):
    holder = documents = json.loads(json.dumps(original))
    while True:
        key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
        if not (holder[key] and isinstance(holder[key], dict | list) and data.draw(st.integers(0, 4))):
            break
        holder = holder[key]
    holder[key] = value
    return documents
