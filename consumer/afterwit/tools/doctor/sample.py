"""Reads the latest records of the input, within bounds on their number, size and time."""

import time
from itertools import chain
from typing import Final

from afterwit.kafka.probes import Probes
from afterwit.policies.loading import Policy
from afterwit.settings.consumer import BridgeSettings
from afterwit.settings.doctor import DoctorSettings
from afterwit.text.redaction import Redactor
from afterwit.tools.doctor.observations import Observation, Observations, duration, listed
from afterwit.tools.doctor.policies import try_policies
from afterwit.tools.doctor.survey import Survey
from afterwit.tools.doctor.topics import visible_partitions
from afterwit.tools.doctor.verdicts import verdicts

_MOST_BYTES: Final = 64 << 20
_MOST_SECONDS: Final = 15.0
_STUCK_SECONDS: Final = 120.0
_COMMIT_SOONER: Final = "Have its producer commit sooner, or find and abort it with kafka-transactions.sh."


async def check_sample(
    probes: Probes, settings: DoctorSettings, redactor: Redactor, policies: list[Policy]
) -> Observations:
    topic = settings.topic
    if not settings.sample:
        yield Observation("sample", "skipped", "--sample is 0")
        return
    if await visible_partitions(probes, topic) is None or "Read" in await probes.denied_operations(topic):
        yield Observation("sample", "skipped", "it needs the input topic")
        return
    bounds = await probes.bounds(topic)
    survey = Survey(settings, redactor, len(bounds), time.time(), keeps_events=bool(policies))
    tails = tails_of(bounds, settings.sample)
    await _read(probes, topic, tails, survey)
    ends = await probes.ends(topic, committed_only=False)
    held_back = sum(max(0, ends[partition] - offsets.stop) for partition, offsets in bounds.items())
    if finding := await _stuck_transaction(probes, topic, bounds):
        yield finding
    if survey.records:
        for finding in chain(verdicts(survey), try_policies(policies, survey, settings) if policies else ()):
            yield finding
    elif survey.unfinished:
        message = f"no record of {topic} arrived within {duration(_MOST_SECONDS)}"
        yield Observation(
            "sample", "problem", message, "Check the brokers that lead its partitions, and their quotas."
        )
    elif held_back:
        message = f"none of the {held_back:,} record(s) of {topic} can be read, because a transaction is open"
        if finding is None:
            yield Observation("sample", "warning", message, _COMMIT_SOONER)
    else:
        yield Observation("sample", "warning", f"topic {topic} is empty", await _how_to_fill(probes))


def tails_of(bounds: dict[int, range], total: int) -> dict[int, range]:
    """The last offsets of each partition, `total` in all. What a short one leaves goes to the longer."""
    tails = {}
    for done, (partition, offsets) in enumerate(sorted(bounds.items(), key=lambda item: len(item[1]))):
        if share := min(len(offsets), total // (len(bounds) - done)):
            tails[partition] = offsets[-share:]
            total -= share
    return tails


async def _read(probes: Probes, topic: str, tails: dict[int, range], survey: Survey) -> None:
    if not tails:
        return
    survey.unfinished.update(tails)
    size, deadline = 0, time.monotonic() + _MOST_SECONDS
    async with probes.reader(topic, {partition: tail.start for partition, tail in tails.items()}) as reader:
        while survey.unfinished and size < _MOST_BYTES and time.monotonic() < deadline:
            for batch in await reader.poll(0.1):
                tail = tails[batch.partition]
                for record in batch.records:
                    if record.offset in tail:
                        size += len(record.value or b"")
                        survey.add(batch.partition, record)
                if batch.position >= tail.stop:
                    survey.unfinished.remove(batch.partition)
                    reader.leave(batch.partition)


async def _stuck_transaction(probes: Probes, topic: str, bounds: dict[int, range]) -> Observation | None:
    """A record just past the readable end belongs to a transaction that is still open, or is new."""
    ends = {partition: offsets.stop for partition, offsets in bounds.items()}
    old = []
    async with probes.reader(topic, ends, committed_only=False) as reader:
        for batch in await reader.poll(0.3):
            if batch.records and time.time() - batch.records[0].timestamp / 1000 > _STUCK_SECONDS:
                old.append(batch.partition)
    now = await probes.bounds(topic)
    if not (stuck := sorted(partition for partition in old if now[partition].stop == ends[partition])):
        return None
    return Observation(
        "sample",
        "warning",
        f"a transaction that is open for over {duration(_STUCK_SECONDS)} holds back partition "
        f"{listed(stuck)} of {topic}",
        _COMMIT_SOONER,
    )


async def _how_to_fill(probes: Probes) -> str:
    source = BridgeSettings.model_fields["source"].default
    if await visible_partitions(probes, source) and any((await probes.bounds(source)).values()):
        return f"Topic {source} holds records: start `afterwit bridge`, which copies them here."
    return "Point the agents at it, start `afterwit bridge` for OpenTelemetry, or try `afterwit send FILE`."
