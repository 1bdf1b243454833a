"""What `run`, `bridge` and `replay` do alike with the topics that they write."""

import logging
from collections.abc import Sequence

from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from afterwit.contracts.dead_letter import DeadLetter
from afterwit.errors import Retry, Stop
from afterwit.kafka import Cluster
from afterwit.runtime.ledger import Ledger
from afterwit.runtime.metrics import Metrics
from afterwit.runtime.publishing import SMALLEST_MESSAGE_LIMIT
from afterwit.settings.consumer import GroupSettings

log = logging.getLogger(__name__)

starts_through_elections = retry(
    retry=retry_if_exception_type(Retry),
    wait=wait_fixed(1),
    stop=stop_after_delay(45),
    before_sleep=lambda state: log.warning("%s; starting again", state.outcome and state.outcome.exception()),
    reraise=True,
)
"""For a service, whose set-up may meet a cluster that has just lost a node. Its workers retry alone."""


async def prepare_output(cluster: Cluster, topic: str, partitions: int) -> int:
    """Creates the topic if it is missing, and returns its message limit."""
    await cluster.ensure_topic(topic, partitions)
    limit = await cluster.message_limit(topic)
    if limit < SMALLEST_MESSAGE_LIMIT:
        raise Stop(
            f"topic {topic} has max.message.bytes={limit}; afterwit needs {SMALLEST_MESSAGE_LIMIT} or more"
        )
    return limit


async def prepare_group(
    cluster: Cluster, settings: GroupSettings, source: str, output: str, state_topic: str | None = None
) -> tuple[Ledger, int]:
    """The set-up of a group that reads `source` and writes `output`. Also returns the latter's limit."""
    limit = await prepare_output(cluster, output, len(await cluster.partitions(source)))
    letter_limit = await prepare_output(cluster, settings.dead_letter_topic(source), 1)
    membership = cluster.membership(settings.group, source, settings.session_timeout)
    return Ledger(cluster, membership, settings, source, min(limit, letter_limit), state_topic), limit


def count_dead_letters(metrics: Metrics, letters: Sequence[DeadLetter]) -> None:
    """Logs one line for a commit's letters, so that a flood of junk is no flood of logs."""
    for letter in letters:
        metrics.dead_letters.labels(letter.cause).inc()
    if letters:
        first = letters[0].model_dump(include={"partition", "offset", "cause", "detail"})
        log.warning(
            "unreadable or late records went to the dead-letter topic", extra={"count": len(letters)} | first
        )
