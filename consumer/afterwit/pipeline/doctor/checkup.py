"""Runs every check, so that one failure hides no other."""

from collections.abc import Iterator
from contextlib import AsyncExitStack

from afterwit.adapters.kafka.probes import CannotTell, Probes
from afterwit.core.redaction import Redactor
from afterwit.errors import Retry, Stop
from afterwit.pipeline.doctor.broker import check_broker, check_transactions
from afterwit.pipeline.doctor.findings import Finding, Findings
from afterwit.pipeline.doctor.group import check_group
from afterwit.pipeline.doctor.model import check_model
from afterwit.pipeline.doctor.sample import check_sample
from afterwit.pipeline.doctor.topics import check_input, check_output, check_state
from afterwit.settings.doctor import DoctorSettings

_ACCESS_FIX = "Correct the connection settings, or the broker; docs/kafka-access.md lists the settings."


async def check_up(settings: DoctorSettings) -> Findings:
    redactor = Redactor(settings.redact)
    async with AsyncExitStack() as stack:
        try:
            probes = await stack.enter_async_context(Probes(settings))
        except (Stop, Retry) as error:
            yield Finding("broker", "problem", str(error), _ACCESS_FIX)
            yield Finding("kafka", "skipped", "topics, group, transactions and the sample need the broker")
        else:
            for name, findings in _kafka_checks(probes, settings, redactor):
                try:
                    async for finding in findings:
                        yield finding
                except CannotTell as reason:
                    yield Finding(name, "skipped", str(reason))
                except (Stop, Retry) as error:
                    yield Finding(name, "problem", str(error), "Put that right, and run doctor again.")
    async for finding in check_model(settings, redactor):
        yield finding


def _kafka_checks(
    probes: Probes, settings: DoctorSettings, redactor: Redactor
) -> Iterator[tuple[str, Findings]]:
    yield "broker", check_broker(probes, settings)
    yield "input", check_input(probes, settings)
    for name, topic in (
        ("output", settings.output),
        ("dead-letters", settings.dead_letter_topic(settings.topic)),
    ):
        yield name, check_output(probes, settings, name, topic)
    yield "state", check_state(probes, settings)
    yield "transactions", check_transactions(probes, settings)
    yield "group", check_group(probes, settings, redactor)
    yield "sample", check_sample(probes, settings, redactor)
