"""The same buffering in Quix Streams, with its state store and changelog. Arguments: BROKERS TOPIC TURNS.

It runs in an environment of its own, which the speed benchmark makes.
"""

import sys
import tempfile
import uuid

from quixstreams import Application


def buffer(event, state):
    events = [*state.get("events", []), event]
    if event["operation"] == "reply_ready":
        state.delete("events")
        return events
    state.set("events", events)
    return None


def main(brokers, topic, turns):
    with tempfile.TemporaryDirectory() as state:
        application = Application(
            broker_address=brokers,
            consumer_group=f"quix-{uuid.uuid4().hex}",
            auto_offset_reset="earliest",
            state_dir=state,
            loglevel="ERROR",
        )
        application.dataframe(application.topic(topic)).apply(buffer, stateful=True).filter(bool)
        application.run(count=turns, collect=False)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
