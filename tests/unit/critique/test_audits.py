"""The draw, with no model: each audit is answered at once."""

from types import SimpleNamespace

import pytest

from afterwit.critique.selection.audits import Audits
from afterwit.critique.selection.ceilings import Ceilings
from afterwit.settings.critique import CritiqueSettings


def audits(process="a", **settings):
    settings = CritiqueSettings(**settings)
    return Audits(settings, Ceilings(settings, process), process)


def chances(drawer, numbers, release="1.0", gap=2, answered=True):
    """The chance of each turn that is drawn, by its number."""
    drawn = {}
    for number in numbers:
        turn = SimpleNamespace(time=1 + number * gap)
        mined = SimpleNamespace(
            agent="shop", agent_version=release, reflection_id=f"{release}-{number}", turn=turn
        )
        if draw := drawer.draw(mined, 0, has_room=True):
            draw.answered = answered
            drawer.finish(draw)
            drawn[number] = draw.chance
    return drawn


def test_each_release_is_drawn_densely_and_then_thinly():
    drawer = audits()
    sizes = {"1.0": 1000, "1.1": 3000, None: 3000}
    releases = [chances(drawer, range(turns), release) for release, turns in sizes.items()]
    assert all([drawn[number] for number in range(20)] == [1] * 20 for drawn in releases)
    assert min(map(len, releases)) >= 130
    assert sum(map(len, releases)) <= 630
    assert 300 <= len(chances(drawer, range(20_000), "2.0")) <= 390


def test_weighting_by_chance_gives_the_true_number_of_turns_early_and_late():
    runs = [chances(audits(), range(2000), f"release-{run}") for run in range(40)]
    for part in (range(200), range(200, 2000)):
        estimate = sum(1 / chance for drawn in runs for number, chance in drawn.items() if number in part)
        assert estimate / len(runs) == pytest.approx(len(part), rel=0.05)


def test_a_busy_release_keeps_to_the_hourly_allowance():
    drawn = chances(audits(dense_turns=0), range(108_000), gap=0.1)
    assert 40 <= sum(number >= 36_000 for number in drawn) <= 80
    assert chances(audits(dense_turns=0, hourly_allowance=0), range(1000)) == {}


def test_an_outage_does_not_use_up_the_dense_start():
    drawer = audits()
    chances(drawer, range(500), answered=False)
    assert chances(drawer, [500]) == {500: 1}


def test_processes_share_one_dense_start_however_often_they_are_told():
    drawers, drawn = [audits("a"), audits("b")], 0
    for start in range(0, 3000, 10):
        own, other = drawers if start % 20 else drawers[::-1]
        drawn += len(chances(own, range(start, start + 10)))
        for record in own.take_state() * 2:
            own.load_state(record)
            other.load_state(record)
    assert drawn == len(chances(audits(), range(3000)))


def test_a_new_release_in_every_turn_cannot_make_every_turn_a_call():
    drawer = audits(max_signatures=50)
    assert sum(len(chances(drawer, [0], f"build-{number}")) for number in range(1000)) == 200
    assert len(drawer.take_state()) <= 50
