"""What runs inside an agent: tracing, recall of lessons, and correction within the run."""

from afterwit.agent.blocking import run_sync
from afterwit.agent.budget import Budget, Usage, charge
from afterwit.agent.calls import TracedCall
from afterwit.agent.command_check import CommandCheck
from afterwit.agent.critic import Critic, Diagnosis
from afterwit.agent.loop_guard import LoopGuard
from afterwit.agent.plan_review import Approval, PlanReview
from afterwit.agent.policy_guard import PolicyGuard
from afterwit.agent.post_mortem import Postmortem, postmortem
from afterwit.agent.recall import Lessons
from afterwit.agent.refinement import refine, refine_sync
from afterwit.agent.results import Attempt, Result, Verdict
from afterwit.agent.schema_check import SchemaCheck
from afterwit.agent.tracer import Tracer
from afterwit.agent.turns import TracedTurn, current_turn
from afterwit.settings.kafka import KafkaSettings

__all__ = [
    "Approval",
    "Attempt",
    "Budget",
    "CommandCheck",
    "Critic",
    "Diagnosis",
    "KafkaSettings",
    "Lessons",
    "LoopGuard",
    "PlanReview",
    "PolicyGuard",
    "Postmortem",
    "Result",
    "SchemaCheck",
    "TracedCall",
    "TracedTurn",
    "Tracer",
    "Usage",
    "Verdict",
    "charge",
    "current_turn",
    "postmortem",
    "refine",
    "refine_sync",
    "run_sync",
]
