"""Turns that end badly, or never."""

from collections.abc import Iterator

from afterwit.mining.detectors.detector import Advice, Detector, Evidence, Hit
from afterwit.mining.failures import described
from afterwit.mining.signatures.recipe import failure_signature
from afterwit.text.values import as_text


class RunError(Detector):
    name = "run_error"
    needs = "bad_outcome"
    weight = 3.5
    kind = "outcome"
    precedence = 2
    advice = Advice(
        title="The run ends in an error",
        category="run_error",
        scope="platform",
        rationale="The run ended in an error{error}.",
        what="Handle the error that ends these runs, so that the user still gets a reply.",
        why="A crash or a limit throws away the work done so far.",
        how="Find the cause at the turn's last events. Retry passing faults of the model's provider, return "
        "tools' exceptions to the agent as results, and near a limit have the agent report how far it "
        "got.",
        impact="The user gets no usable answer, and changes already made go unreported.",
    )

    def find(self, seen: Evidence) -> Iterator[Hit]:
        if reply := seen.activity.reply:
            error = "" if isinstance(reply.fatal_error, bool) else as_text(reply.fatal_error)
            # A signal has no second signature, so it keeps to version 1.
            _, _, pattern, unmasked = described(error, seen.redactor)
            yield Hit(
                at_end=True,
                pattern=pattern,
                signature=failure_signature("", self.name, pattern),
                earlier_signature=failure_signature("", self.name, unmasked.pattern_v1) if unmasked else None,
            )


class Incomplete(Detector):
    name = "incomplete"
    needs = "bad_outcome"
    weight = 1.5
    kind = "outcome"
    precedence = 2
    advice = Advice(
        title="The turn never ends",
        category="incomplete",
        scope="platform",
        rationale="The turn's end never came: the agent stopped, hung, or did not report its reply.",
        what="Make every turn end with `reply_ready`, also when it crashes or is cancelled.",
        why="Without it, a lost request looks the same as lost telemetry.",
        how="Look for a restart, or a call with no deadline, after the turn's last event. Emit `reply_ready` "
        "from a `finally` block and flush it before exit. If turns are only slow, raise "
        "`--idle-timeout`.",
        impact="The user may never have been answered.",
    )

    def find(self, seen: Evidence) -> Iterator[Hit]:
        if seen.activity.reply is None:
            yield Hit(at_end=True)
