import pytest

from afterwit.web.timeline import call_behind, repairs_of, timeline_of
from tests.support.reflections import failure, reflection


def call(number, arguments=None, failed=False):
    return {"call": number, "step": 2 * number, "tool": "lookup", "arguments": arguments, "failed": failed}


def changed(shown):
    return [piece.text for piece in shown.arguments if piece.is_changed]


@pytest.mark.parametrize(
    ("before", "after", "removed", "added"),
    [
        ({"date": "21/03/2027"}, {"date": "2027-03-21"}, ["21/03/2027"], ["2027-03-21"]),
        ({"command": "open a(b)"}, {"command": 'open "a(b)"'}, [], ['"', '"']),
        ({"count": "2"}, {"count": 2}, ['"', '"'], []),
        ({"id": 1}, {"id": 1, "force": True}, [], ["\nforce: true"]),
        ({"id": 1}, {"id": 1}, [], []),
    ],
)
def test_only_the_change_is_marked(before, after, removed, added):
    excerpt = {"calls": [call(1, before, failed=True), call(2, after)]}
    (shown,) = repairs_of(reflection(1, failure(repair={"call": 2}), excerpt=excerpt, tool_calls=2), None)
    assert (changed(shown), changed(shown.worked)) == (removed, added)


def test_every_call_is_shown_or_counted_in_its_place():
    excerpt = {"calls": [call(1), call(7)], "user_messages": [{"step": 3, "text": "And?"}]}
    turn = reflection(1, failure(call=4, step=8), excerpt=excerpt, tool_calls=8)
    assert [(each.step.call or each.step.text, len(each.findings)) for each in timeline_of(turn, None)] == [
        ("The request is not kept.", 0),
        (1, 0),
        ("What else was said before this is not kept.", 0),
        ("And?", 0),
        ("2 calls not kept.", 0),
        (4, 1),
        ("2 calls not kept.", 0),
        (7, 0),
        ("1 call not kept.", 0),
    ]


@pytest.mark.parametrize(("arguments", "shown"), [('{"id": "A-1"}', ["id: A-1"]), ("{cut", None)])
def test_with_no_excerpt_the_repair_gives_the_call_that_worked(arguments, shown):
    repair = {"call": 2, "tool": "lookup", "arguments": arguments}
    turn = reflection(1, failure("other", error="down"), failure(call=3, repair=repair))
    worked = call_behind(turn, "sig-lookup", "").worked
    assert (worked and [piece.text for piece in worked.arguments]) == shown
