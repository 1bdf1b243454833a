import json

import pytest

from afterwit.contracts.turns import TurnQuery
from afterwit.learning.history import NotFound
from afterwit.learning.learn import learn
from afterwit.learning.turns.catalog import turn_detail, turn_page, turns_by_agent, turns_learned
from afterwit.store.copying import copy_store
from afterwit.store.database import Store
from afterwit.text.values import id_digest
from tests.support.in_process import call
from tests.support.reflections import DAY, LESSON, START, failure, late_feedback, reflection


def listed(store, **query):
    page = turn_page(store, TurnQuery(**query))
    return [int(turn.reflection_id[2:]) for turn in page.turns], page.total


def saying(number, request, **fields):
    return reflection(number, at=number, excerpt={"request": request}, **fields)


def test_every_turn_is_listed_filtered_and_paged_with_its_feedback(store):
    before = turns_learned(store)
    learn(store, [reflection(n, *[failure()] * (n % 2), at=n * DAY) for n in (3, 0, 1, 2)])
    learn(store, [reflection(4, agent="billing", agent_version="2", at=4 * DAY), late_feedback(2, False)])
    assert listed(store, limit=2, offset=1) == ([3, 2], 5)
    assert listed(store, agent="billing") == listed(store, release="2") == ([4], 1)
    assert listed(store, issue=LESSON[:6]) == ([3, 1], 2)
    assert listed(store, since=str(START + DAY), until=str(START + 3 * DAY)) == ([2, 1], 2)
    assert listed(store, show="failed") == ([2], 1)
    assert (turns_by_agent(store), turns_learned(store) - before) == ({"billing": 1, "support": 4}, 5)
    learn(store, [late_feedback(1, False), late_feedback(2, True)])
    assert listed(store, show="failed") == ([1], 1)


def test_turns_are_found_by_their_ids_and_words(store, tmp_path):
    ids = {"user_digest": id_digest("ada@example.com"), "session_digest": id_digest("chat 7")}
    learn(
        store,
        [
            saying(1, "I was refunded twice for ORD-48213, in Zürich.", **ids),
            saying(2, "Is turn-1 a refund? 请取消我的订单", **ids),
            reflection(3, failure(error="the warehouse is closed"), at=3),
            reflection(4, at=4),
            late_feedback(4, False, comment="Rude tone."),
        ],
    )
    expected = {
        **dict.fromkeys(
            ["turn-1", "r-1", "TWICE refunds", "ord-48213", "48213", "zurich", '"twice*" (('], (1,)
        ),
        **dict.fromkeys(["ada@example.com", " chat 7 ", "refund"], (2, 1)),
        **dict.fromkeys(["twice warehouse", "twice-48213", "4821", "' & | ! %", "\0"], ()),
        "订单": (2,),
        "warehouse": (3,),
        "rude": (4,),
    }
    with Store(tmp_path / "copy.db") as copy:
        copy_store(store, copy)
        for each in store, copy:
            assert {text: tuple(listed(each, search=text)[0]) for text in expected} == expected


def test_a_turn_is_opened_by_either_id_beside_the_others_of_its_conversation(store):
    learn(store, [saying(n, f"Part {n}", session_id="a" if n < 4 else "b") for n in (2, 4, 3, 1)])
    detail = turn_detail(store, "turn-2")
    assert detail == turn_detail(store, "r-2")
    assert [each.request for each in detail.conversation] == ["Part 1", "Part 2", "Part 3"]
    assert "afterwit view" in detail.missing
    with pytest.raises(NotFound):
        turn_detail(store, "turn-5")


def test_the_command_lists_and_exports_turns(store):
    learn(store, [saying(n, f"Order {n}") for n in range(60)])
    assert "… and 40 more" in call("turns", "list", "--db", store.path).stdout
    lines = call("turns", "export", "--db", store.path, "--search", "order").stdout.splitlines()
    assert [json.loads(line)["reflection"]["excerpt"]["request"] for line in lines] == [
        f"Order {n}" for n in reversed(range(60))
    ]
    assert "--since: it takes a time" in call("turns", "list", "--db", store.path, "--since", "then").stderr
