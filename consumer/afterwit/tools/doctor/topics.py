"""The topics of `run`: that they exist or can, who may use them, and what they keep."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Final

from afterwit.errors import Stop
from afterwit.kafka.probes import Probes
from afterwit.runtime.publishing import SMALLEST_MESSAGE_LIMIT
from afterwit.runtime.shared_state import STATE_TOPIC_CONFIG
from afterwit.settings.doctor import DoctorSettings
from afterwit.tools.doctor.observations import Observation, Observations, duration, listed

Config = Mapping[str, str]

_OFFSETS_KEPT: Final = 7 * 86400
"""Kafka's default for a stopped group's offsets, which may point into the state topic."""


async def visible_partitions(probes: Probes, topic: str) -> list[int] | None:
    """None if the topic is missing or denied, which its own check reports."""
    try:
        return await probes.find_partitions(topic)
    except Stop:
        return None


async def check_input(probes: Probes, settings: DoctorSettings) -> Observations:
    topic = settings.topic
    if denial := await _denial(probes, "input", topic, {"Read"}):
        yield denial
    elif await probes.find_partitions(topic) is None:
        yield Observation(
            "input",
            "problem",
            f"topic {topic} does not exist",
            "Name the right one with --topic, or create it; `afterwit send` and `afterwit bridge` do.",
        )
    if await visible_partitions(probes, topic):
        config = await probes.topic_config(topic)
        for finding in [*judge_input(config, settings)] + await _condition(
            probes, "input", topic, config, denial
        ):
            yield finding


def judge_input(config: Config, settings: DoctorSettings) -> Iterator[Observation]:
    topic, needed = settings.topic, settings.max_turn_age
    if _is_compacted(config):
        yield Observation(
            "input",
            "problem",
            f"topic {topic} is compacted, which deletes all but the last event of each trace",
            "Set cleanup.policy=delete on it.",
        )
    if (kept := _retention(config)) < needed:
        yield Observation(
            "input",
            "problem",
            f"topic {topic} has a retention of {duration(kept)}, "
            f"but a turn may stay open for {duration(needed)}, "
            "and a restart reads it again from its first event",
            f"Raise retention.ms to {needed * 1000:.0f} plus your longest outage, or lower --max-turn-age.",
        )
    if int(config.get("retention.bytes", -1)) >= 0:
        yield Observation(
            "input",
            "warning",
            f"topic {topic} has retention.bytes={config['retention.bytes']}, "
            "so a burst may remove unread events",
            f"Make sure that this holds {duration(needed)} of a partition's peak traffic, or set it to -1.",
        )


async def check_output(probes: Probes, settings: DoctorSettings, check: str, topic: str) -> Observations:
    if topic == settings.topic:
        yield Observation(
            check, "problem", f"topic {topic} is also the input", f"Name another with --{check}."
        )
        return
    async for finding in _written(probes, check, topic, {"Write"}):
        yield finding


async def check_state(probes: Probes, settings: DoctorSettings) -> Observations:
    """`run` can do without this topic, so its problems are warnings."""
    lost = "no critique is kept for reuse, and a partition with very many open turns stops the run"
    async for finding in _written(probes, "state", settings.state_topic_name, {"Read", "Write"}):
        if finding.status == "problem":
            finding = replace(finding, status="warning", message=f"{finding.message}; without it {lost}")
        yield finding


async def check_feedback(probes: Probes, settings: DoctorSettings) -> Observations:
    topic = settings.feedback_topic
    if topic in (settings.topic, settings.output):
        message = f"topic {topic} is also the input or the output"
        yield Observation("feedback", "problem", message, "Name another with --feedback-output.")
        return
    async for finding in _written(probes, "feedback", topic, {"Write"}):
        yield finding


def judge_written(check: str, topic: str, config: Config) -> Iterator[Observation]:
    if (limit := int(config.get("max.message.bytes", SMALLEST_MESSAGE_LIMIT))) < SMALLEST_MESSAGE_LIMIT:
        yield Observation(
            check,
            "problem",
            f"topic {topic} has max.message.bytes={limit}",
            f"Raise it to {SMALLEST_MESSAGE_LIMIT} or more.",
        )
    if check != "state":
        if _is_compacted(config):
            yield Observation(
                check,
                "warning",
                f"topic {topic} is compacted, so only the last record of each key is kept, "
                "and turns can share one",
                "Set cleanup.policy=delete on it.",
            )
    elif config and not _is_compacted(config):
        yield Observation(
            check,
            "warning",
            f"topic {topic} is not compacted, so it grows with every large checkpoint, "
            "and is slow to read at start",
            f"Set cleanup.policy={STATE_TOPIC_CONFIG['cleanup.policy']} on it.",
        )
    elif (kept := _retention(config)) < _OFFSETS_KEPT:
        yield Observation(
            check,
            "warning",
            f"topic {topic} has a retention of {duration(kept)}; "
            "a group that stops for longer may lose its checkpoint",
            f"Set retention.ms={STATE_TOPIC_CONFIG['retention.ms']} on it.",
        )


async def _written(probes: Probes, check: str, topic: str, needed: set[str]) -> Observations:
    if denial := await _denial(probes, check, topic, needed):
        yield denial
    if await visible_partitions(probes, topic):
        config = await probes.topic_config(topic)
        for finding in [*judge_written(check, topic, config)] + await _condition(
            probes, check, topic, config, denial
        ):
            yield finding
    elif not denial:
        if refusal := await probes.refusal_to_create(topic):
            yield Observation(
                check,
                "problem",
                f"topic {topic} does not exist, and may not be created ({refusal})",
                f"Create it{', compacted' if check == 'state' else ''}, or grant Create on it.",
            )
        else:
            yield Observation(check, "ok", f"topic {topic} does not exist yet; `afterwit run` will create it")


async def _denial(probes: Probes, check: str, topic: str, needed: set[str]) -> Observation | None:
    denied = " and ".join(sorted(needed & await probes.denied_operations(topic)))
    if not denied:
        return None
    return Observation(
        check, "problem", f"the broker denies {denied} on topic {topic}", f"Grant {denied} on that topic."
    )


async def _condition(
    probes: Probes, check: str, topic: str, config: Config, denial: Observation | None
) -> list[Observation]:
    if leaderless := await probes.leaderless(topic):
        message = f"partition {listed(leaderless)} of topic {topic} has no leader"
        return [Observation(check, "problem", message, "Bring back the brokers that hold it.")]
    if denial:
        return []
    facts = f"topic {topic} exists, with {len(await probes.partitions(topic))} partition(s)"
    if not config:
        unknown = "its retention and compaction are not checked: that needs DescribeConfigs on it"
        return [Observation(check, "skipped", f"{facts}; {unknown}")]
    kept = _retention(config)
    return [Observation(check, "ok", f"{facts}, kept for {'ever' if kept == math.inf else duration(kept)}")]


def _is_compacted(config: Config) -> bool:
    return "compact" in config.get("cleanup.policy", "")


def _retention(config: Config) -> float:
    milliseconds = int(config.get("retention.ms", -1))
    deletes = "delete" in config.get("cleanup.policy", "delete")
    return milliseconds / 1000 if deletes and milliseconds >= 0 else math.inf
