"""The story that `afterwit demo` tells, and what it prints."""

import asyncio
import time
from typing import Final

from afterwit.cli.display import counted, describe, labelled
from afterwit.cli.terminal import show, table
from afterwit.contracts.issues import Issue
from afterwit.demo.fleet import FLAWS, RELEASES, Document, Fleet
from afterwit.demo.stage import Stage, staged
from afterwit.demo.stand_ins import SCRIPTED_MODEL, StandIns
from afterwit.learning.issues import decisions
from afterwit.learning.issues.catalog import issue_detail, issue_page
from afterwit.learning.learn import learn
from afterwit.learning.lessons import effect, review
from afterwit.learning.lessons.catalog import list_lessons
from afterwit.learning.lessons.recall import export, recall
from afterwit.learning.notices.webhook import Webhook
from afterwit.settings.issues import WebhookSettings
from afterwit.settings.kafka import KafkaSettings
from afterwit.settings.lessons import ServeSettings
from afterwit.settings.pipeline import PipelineSettings
from afterwit.store.database import Store

WITHHOLD: Final = 0.3
_ROUND_TURNS: Final = 300
_ROUNDS: Final = dict(zip(RELEASES, (2, 4, 3), strict=True))
_SECONDS_A_TURN: Final = 90
_REPORTED_TURNS: Final = 5
_REVIEWER: Final = "simulated reviewer"


class Tour:
    """With no `kafka`, each consumer that it starts has an embedded broker."""

    def __init__(self, store: Store, stand_ins: StandIns, kafka: KafkaSettings | None) -> None:
        self._store = store
        self._stand_ins = stand_ins
        self._kafka = kafka
        self._fleet = Fleet(seed=1)
        self._recalling = ServeSettings(withhold=WITHHOLD)
        self._webhook = Webhook(
            store, WebhookSettings.model_validate({"webhook": f"{stand_ins.url}/webhook"})
        )
        self._time = (
            time.time() - (sum(_ROUNDS.values()) * _ROUND_TURNS + _REPORTED_TURNS + 1) * _SECONDS_A_TURN
        )

    async def give(self) -> None:
        # So that the web page marks each decision at its simulated time.
        self._store.now = lambda: self._time
        async with staged(PipelineSettings(), self._kafka) as stage:
            _heading("1. Each turn gets one reflection. With no model, rules write the proposals")
            for reflection in await stage.reflect(self._fleet.samples(self._time)):
                show(describe(reflection))
            await self._follow_releases(stage)
        _heading(f"5. Did the lessons help? Each was withheld from {WITHHOLD:.0%} of turns")
        for lesson in list_lessons(self._store):
            if lesson.trial:
                print(f"{lesson.agent} · {lesson.subject} · {lesson.effect} · {lesson.status}")
                show(labelled("failure", effect.describe(lesson.trial.own)))
        print("\nThis goes before the booking agent's system prompt:\n")
        print(export(self._store, "booking", self._recalling), end="")
        await self._report_failures()
        self._store.now = time.time

    async def _follow_releases(self, stage: Stage) -> None:
        first, fixed, broken = RELEASES
        _heading(f"2. What keeps going wrong in release {first}?")
        await self._run_release(stage, first)
        _show_issues(issue_page(self._store).issues)
        await self._show_posts()

        issue_id = next(each.issue_id for each in issue_page(self._store).issues if each.tool == "search")
        decisions.resolve(self._store, issue_id, _REVIEWER, fixed)
        on_trial = {flaw.tool for flaw in FLAWS if flaw.rate != flaw.rate_with_lesson}
        ready = [each for each in list_lessons(self._store, status="ready") if each.subject in on_trial]
        for lesson in ready:
            review.approve(self._store, lesson.lesson_id, _REVIEWER)
        for heading, release in (
            (
                f"3. `search` is fixed in {fixed}, and a reviewer approves {counted(len(ready), 'lesson')}",
                fixed,
            ),
            (f"4. Release {broken} undoes the fix", broken),
        ):
            _heading(heading)
            await self._run_release(stage, release)
            issue = issue_detail(self._store, issue_id)
            print(f"{issue.title} · {issue.state}")
            rates = (f"{each.version}: {each.seen:,} of {each.turns:,} turns" for each in issue.releases)
            show(labelled("releases", " · ".join(rates)))
            if issue.fix:
                show(labelled("fix", issue.fix.detail))
            await self._show_posts()

    async def _report_failures(self) -> None:
        _heading(
            "6. No call fails, but an eval reports these turns as failed. A scripted model critiques them"
        )
        turns = [self._fleet.reported_turn(self._tick()) for _ in range(_REPORTED_TURNS)]
        settings = PipelineSettings(model=SCRIPTED_MODEL, api_base=self._stand_ins.url)
        async with staged(settings, self._kafka) as stage:
            reflections = await stage.reflect(turns)
        learn(self._store, reflections)
        show(describe(reflections[0]))
        print("Like causes are one issue, however the model words them:\n")
        _show_issues([each for each in issue_page(self._store).issues if each.reported])

    async def _run_release(self, stage: Stage, release: str) -> None:
        self._fleet.release = release
        for _ in range(_ROUNDS[release]):
            subjects = {lesson.lesson_id: lesson.subject for lesson in list_lessons(self._store)}
            learn(self._store, await stage.reflect([self._turn(subjects) for _ in range(_ROUND_TURNS)]))

    def _turn(self, subjects: dict[str, str]) -> list[Document]:
        agent, trace_id = self._fleet.next_request()
        recalled = recall(self._store, agent, trace_id, self._recalling)
        taught = {subjects[lesson_id] for lesson_id in recalled.shown}
        event = recalled.model_dump(include={"shown", "withheld"}) if recalled.lessons else None
        return self._fleet.turn(agent, trace_id, self._tick(), event, taught)

    def _tick(self) -> float:
        self._time += _SECONDS_A_TURN
        return self._time

    async def _show_posts(self) -> None:
        await asyncio.to_thread(self._webhook.flush)
        if self._stand_ins.posts:
            print("\nThe webhook received:")
        for post in self._stand_ins.posts:
            print(f"    {post.type:<17}{getattr(post.data, 'title', '')}")
        self._stand_ins.posts.clear()


def _heading(text: str) -> None:
    print(f"\n── {text}\n", flush=True)


def _show_issues(issues: list[Issue]) -> None:
    rows = ([each.agent, f"{each.seen:,}", each.scope, each.title] for each in issues)
    print(table(["agent", "turns", "fix in", "issue"], rows, numbers=["turns"]))
