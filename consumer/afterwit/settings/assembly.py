"""When a turn ends, and how much of it is kept."""

from pydantic import ByteSize, Field

from afterwit.settings.base import Settings


def _size(default: str, description: str) -> ByteSize:
    size: ByteSize = Field(default, ge=64 << 10, validate_default=True, description=description)
    return size


class RecordSettings(Settings):
    max_record_bytes: ByteSize = _size("8MiB", "A larger record is a dead letter.")


class TurnSizeSettings(RecordSettings):
    max_turn_events: int = Field(20_000, ge=100, description="A turn with more events is cut.")
    max_turn_bytes: ByteSize = _size("16MiB", "A larger turn is cut.")


class AssemblySettings(TurnSizeSettings):
    idle_timeout: float = Field(
        300, gt=0, description="Seconds without an event before a turn is incomplete."
    )
    wait_timeout: float | None = Field(
        None,
        gt=0,
        description="The same, for a turn that waits for a call's result or for a person. "
        "By default 12 times --idle-timeout.",
    )
    max_turn_age: float = Field(
        21600, gt=0, description="Seconds after which even a busy turn is incomplete."
    )
    reorder_grace: float = Field(
        2, ge=0, description="Seconds that a turn waits, after reply_ready, for steps that are missing."
    )
    span_grace: float = Field(
        5, ge=0, description="Seconds that a trace waits, after its root span, for more."
    )
    repeat_window: float = Field(3600, ge=0, description="Seconds for which a repeated event is recognised.")
    repeat_window_records: int = Field(
        100_000, ge=1, description="The repeat window ends sooner, after this many records of a partition."
    )
    max_open_bytes: ByteSize = _size(
        "256MiB", "Past this, for all of a process's turns, the largest are cut."
    )

    @property
    def longest_wait(self) -> float:
        return max(self.idle_timeout, self.wait_timeout or 12 * self.idle_timeout)
