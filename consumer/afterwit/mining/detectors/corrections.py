"""What the agent's own review, in `afterwit.agent`, could not put right."""

from collections.abc import Iterator

from afterwit.mining.detectors.detector import Advice, Detector, Evidence, Hit
from afterwit.mining.signatures.recipe import signature_of


class Postmortem(Detector):
    name = "postmortem"
    needs = "corrections"
    weight = 1.5
    precedence = 1
    advice = Advice(
        title="The agent's own review fails its work",
        category="other",
        scope="agent",
        rationale="The agent's own review did not pass its work, and it wrote a post-mortem.",
        what="Check a draft against every requirement of the task before you submit it.",
        why="Revisions after the fact did not make up for the first draft.",
        how="List the requirements first. When feedback comes, answer each point of it in the next draft.",
        impact="The run spends its budget on revisions and may still end below the bar.",
    )

    def find(self, seen: Evidence) -> Iterator[Hit]:
        if seen.corrections and seen.corrections.postmortem:
            yield Hit(signature=signature_of(self.name, seen.corrections.postmortem.category))


class Escalated(Detector):
    name = "escalated"
    needs = "corrections"
    weight = 2.0
    advice = Advice(
        title="The agent's work is escalated",
        category="check_failed",
        scope="agent",
        rationale="The agent's revisions did not pass its own review, and the work was escalated.",
        what="When a revision does not improve on the last, change your approach instead of rewording.",
        why="Small edits to a draft that misses the point do not raise its score.",
        how="Answer each point of the feedback. If you lack the facts for one, ask for them early.",
        impact="Someone else has to finish the work, after the agent has spent its budget.",
    )

    def find(self, seen: Evidence) -> Iterator[Hit]:
        if seen.corrections and seen.corrections.escalations:
            yield Hit()


class Ceiling(Detector):
    name = "ceiling"
    needs = "corrections"
    weight = 1.5
    advice = Advice(
        title="The run is stopped at a ceiling of its budget",
        category="run_error",
        scope="platform",
        rationale="The run was stopped at a ceiling of its budget{error}.",
        what="Find what uses up the budget of these runs.",
        why="A run that is stopped hands over its best draft, not one that passed.",
        how="Compare the scores of its passes. If they were flat, improve the feedback or the prompt; if "
        "they were still rising, split the task into smaller ones.",
        impact="The whole budget is spent on a result that may be below the bar.",
    )

    def find(self, seen: Evidence) -> Iterator[Hit]:
        if seen.corrections and (ceilings := seen.corrections.ceilings):
            yield Hit(pattern=ceilings[-1], signature=signature_of(self.name, ceilings[-1]))
