"""Reads a fixed stretch of a topic, for commands that end."""

import logging
from collections.abc import AsyncGenerator

from afterwit.kafka import Cluster
from afterwit.turns.records import Record

log = logging.getLogger(__name__)


async def scan(
    cluster: Cluster, topic: str, ranges: dict[int, range] | None = None
) -> AsyncGenerator[Record, None]:
    """The committed records in `ranges`, or all that are there now, one partition after another."""
    for partition, offsets in (await cluster.bounds(topic) if ranges is None else ranges).items():
        if not offsets:
            continue
        position = offsets.start
        async with cluster.reader(topic, {partition: position}) as reader:
            while position < offsets.stop:
                (batch,) = await reader.poll(0.1)
                position = batch.position
                if batch.lost:
                    log.warning("retention removed %d offsets of %s meanwhile", len(batch.lost), topic)
                for record in batch.records:
                    if record.offset < offsets.stop:
                        yield record
