"""The floor: fetch, a pydantic model for each event, buffer to the marker. Arguments: BROKERS TOPIC TURNS."""

import asyncio
import sys
from typing import Any

from aiokafka import AIOKafkaConsumer
from pydantic import BaseModel


class Event(BaseModel):
    trace_id: str
    operation: str
    step: int | None = None
    timestamp: float | None = None
    agent: str | None = None
    text: str | None = None
    tool: str | None = None
    call_id: str | None = None
    arguments: Any = None
    result: Any = None
    error: str | None = None
    latency_ms: float | None = None


async def main(brokers, topic, turns):
    open_turns = {}
    async with AIOKafkaConsumer(topic, bootstrap_servers=brokers, auto_offset_reset="earliest") as consumer:
        while turns:
            for records in (await consumer.getmany(timeout_ms=1000)).values():
                for record in records:
                    event = Event.model_validate_json(record.value)
                    open_turns.setdefault(event.trace_id, []).append(event)
                    if event.operation == "reply_ready":
                        del open_turns[event.trace_id]
                        turns -= 1


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2], int(sys.argv[3])))
