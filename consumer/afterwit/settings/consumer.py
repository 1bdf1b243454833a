"""The consumer group, its delivery and its metrics."""

import re
from typing import Literal

from pydantic import Field

from afterwit.settings.base import Settings
from afterwit.settings.kafka import InputSettings, TopicName
from afterwit.settings.listening import ListenSettings


class GroupSettings(InputSettings):
    group: str = Field("afterwit", min_length=1, max_length=200, description="The consumer group.")
    dead_letters: TopicName | None = Field(
        None,
        description="Where unreadable records go; by default the topic that is read, plus -dead-letters.",
    )
    delivery: Literal["exactly-once", "at-least-once"] = Field(
        "exactly-once", description="at-least-once is for brokers without transactions."
    )
    start_from: Literal["earliest", "latest"] = Field(
        "earliest",
        description="Where a new group starts. A partition added later is read from its beginning.",
    )
    session_timeout: float = Field(
        30, ge=1, le=1800, description="Seconds before a silent process loses its partitions."
    )
    commit_interval: float = Field(0.25, gt=0, le=10, description="Seconds between a partition's commits.")
    shutdown_timeout: float = Field(
        10, ge=0, description="Seconds to finish work in flight after SIGTERM; the rest is handed back."
    )
    drain: bool = Field(False, description="Exit once everything that was complete at start is published.")
    metrics_port: int = Field(
        9464, ge=0, le=65535, description="Serves /metrics, /healthz and /readyz; 0 is off."
    )
    metrics_host: str = Field("127.0.0.1", description="The address to serve them on.")

    def dead_letter_topic(self, source: str) -> str:
        return self.dead_letters or f"{source}-dead-letters"


class StateSettings(Settings):
    """The state that a group's processes share."""

    group: str = Field("afterwit", min_length=1, max_length=200, description="The consumer group.")
    state_topic: TopicName | None = Field(
        None, description="Holds large checkpoints and critiques to reuse; by default GROUP-state."
    )

    @property
    def state_topic_name(self) -> str:
        return self.state_topic or re.sub(r"[^A-Za-z0-9._-]", "_", self.group) + "-state"


class OutputTopicSettings(Settings):
    """The topics that `run` writes and `learn` reads."""

    output: TopicName = Field("reflections", description="The topic that `run` writes.")
    feedback_output: TopicName | None = Field(
        None, description="The topic of feedback that comes outside its turn; by default OUTPUT-feedback."
    )

    @property
    def feedback_topic(self) -> str:
        return self.feedback_output or f"{self.output}-feedback"


class RunSettings(StateSettings, OutputTopicSettings, GroupSettings):
    """The topics and the group of `run`."""


class BridgeSettings(ListenSettings, GroupSettings):
    source: TopicName = Field(
        "otlp_spans",
        description="The topic of OTLP requests or unkeyed events. With --listen, it is read only if named.",
    )
    group: str = Field("afterwit-bridge", min_length=1, max_length=200, description="The consumer group.")
    metrics_port: int = Field(
        9465, ge=0, le=65535, description="Serves /metrics, /healthz and /readyz; 0 is off."
    )
