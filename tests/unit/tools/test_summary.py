from afterwit.contracts.reflection import ProposedChange
from afterwit.tools.summary import Summary
from tests.support.mining import call, failed, mine, reply


def summary_of(*reflections, **options):
    summary = Summary(**options)
    for reflection in reflections:
        summary.add(reflection)
    return summary


def test_kinds_are_ranked_by_turns_with_recoveries_and_an_example():
    summary = summary_of(
        mine(*[call("poll", {})] * 3, reply()),
        mine(
            failed("search", "timed out after 3s"), failed("search", "timed out after 4s"), trace_id="first"
        ),
        mine(failed("search", "timed out after 9s"), call("search"), reply()),
        mine(reply()),
    )
    first, *rest = summary.ranked()
    assert (first.tool, first.category, first.turns, first.failures, first.recovered) == (
        "search",
        "timeout",
        2,
        3,
        1,
    )
    assert (first.example.trace_id, first.source) == ("first", "rules")
    assert {kind.signal for kind in rest} == {"loop", "incomplete"}
    assert summary.turns == 4


def test_each_agent_has_its_own_kinds():
    summary = summary_of(*(mine(failed("search", agent=agent), reply()) for agent in "aab"))
    assert [(kind.agent, kind.turns) for kind in summary.ranked()] == [("a", 2), ("b", 1)]


def test_a_model_s_proposal_replaces_the_rules_for_its_signature_only():
    judged = mine(failed("a"), failed("b"), reply())
    judged.source, judged.proposed_change = "model", ProposedChange(what="Add a replica", why="", how="")
    kinds = summary_of(mine(failed("b"), reply()), judged).ranked()
    assert [(kind.tool, kind.source) for kind in kinds] == [("b", "model"), ("a", "rules")]
    assert kinds[0].proposed_change.what == "Add a replica"
    judged.verdict = "passed"
    assert {kind.source for kind in summary_of(judged).ranked()} == {"rules"}


def test_rare_kinds_are_forgotten_and_common_ones_kept():
    turns = [mine(failed("common"), failed(f"rare{number}"), reply()) for number in range(50)]
    summary = summary_of(*turns, most_kinds=10)
    kinds = summary.ranked()
    assert (kinds[0].tool, kinds[0].turns) == ("common", 50)
    assert len(kinds) <= 10
    assert len(kinds) + summary.forgotten_kinds == 51
