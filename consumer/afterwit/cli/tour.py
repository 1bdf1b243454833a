"""The story that `afterwit demo` tells, and what it prints."""

import asyncio
import tempfile
import time
from pathlib import Path
from typing import Final

from afterwit.cli.display import counted, describe, labelled
from afterwit.cli.policies.draft import DraftOptions, about_issue, write_drafts
from afterwit.cli.terminal import show, table
from afterwit.contracts.issues import Issue, IssueQuery
from afterwit.contracts.reflection import Reflection
from afterwit.demo.fleet import BILLING_RELEASES, FLAWS, RELEASES, Document, Fleet, records_of
from afterwit.demo.stage import Stage, staged
from afterwit.demo.stand_ins import SCRIPTED_MODEL, StandIns
from afterwit.errors import Stop
from afterwit.learning import rates
from afterwit.learning.issues import decisions
from afterwit.learning.issues.catalog import issue_detail, issue_page
from afterwit.learning.learn import learn
from afterwit.learning.lessons import effect, review
from afterwit.learning.lessons.catalog import list_lessons
from afterwit.learning.lessons.recall import export, recall
from afterwit.learning.notices.webhook import Webhook
from afterwit.policies.expressions import check_installed
from afterwit.settings.issues import WebhookSettings
from afterwit.settings.kafka import KafkaSettings
from afterwit.settings.lessons import ServeSettings
from afterwit.settings.pipeline import PipelineSettings
from afterwit.store.database import Store

WITHHOLD: Final = 0.3
_ROUND_TURNS: Final = 300
_ROUNDS: Final = dict(zip(RELEASES, (2, 4, 3), strict=True))
_SECONDS_A_TURN: Final = 90
_BILLING_ROUNDS: Final = 2
_REVIEWER: Final = "simulated reviewer"


class Tour:
    """With no `kafka`, each consumer that it starts has an embedded broker."""

    def __init__(self, store: Store, stand_ins: StandIns, kafka: KafkaSettings | None) -> None:
        self._store = store
        self._stand_ins = stand_ins
        self._kafka = kafka
        self._fleet = Fleet(seed=1)
        self._billing_turns: list[list[Document]] = []
        self._recalling = ServeSettings(withhold=WITHHOLD)
        self._webhook = Webhook(
            store, WebhookSettings.model_validate({"webhook": f"{stand_ins.url}/webhook"})
        )
        rounds = sum(_ROUNDS.values()) + _BILLING_ROUNDS * (len(BILLING_RELEASES) + 1)
        self._time = time.time() - (rounds * _ROUND_TURNS + 1) * _SECONDS_A_TURN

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
        await self._audit_billing()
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
            self._show_rates(issue_id)
            await self._show_posts()

    async def _audit_billing(self) -> None:
        faulty, fixed, relapsed = BILLING_RELEASES
        # Hours of turns come at once. With the usual room, a busy machine would drop their audits.
        settings = PipelineSettings(
            model=SCRIPTED_MODEL, api_base=self._stand_ins.url, concurrency=_ROUND_TURNS
        )
        async with staged(settings, self._kafka) as stage:
            _heading("6. No call fails, and nobody complains. A scripted model audits a sample of the turns")
            reflections = await self._run_billing(stage, faulty)
            show(describe(next(each for each in reflections if each.verdict == "failed")))
            (issue,) = issue_page(self._store, IssueQuery(agent="billing")).issues
            self._show_rates(issue.issue_id)
            _heading(f"7. That is fixed in {fixed}, and the audit confirms it")
            decisions.resolve(self._store, issue.issue_id, _REVIEWER, fixed)
            await self._run_billing(stage, fixed)
            self._show_rates(issue.issue_id)
        _heading("8. The scripted model drafts a policy from that issue, and it is tried on past turns")
        try:
            check_installed()
        except Stop as missing:
            print(f"This step is left out, because {missing}")
            return
        with tempfile.TemporaryDirectory() as folder:
            policies = await self._draft_policy(issue.issue_id, Path(folder))
            print(policies.read_text(encoding="utf-8"), end="")
            _heading(
                f"9. With no model, the policy checks every turn. The fault is back in {relapsed}, but rare"
            )
            async with staged(PipelineSettings(policies=policies), self._kafka) as stage:
                await self._run_billing(stage, fixed)
                reflections = await self._run_billing(stage, relapsed)
        show(describe(next(each for each in reflections if each.findings)))
        issues = issue_page(self._store, IssueQuery(agent="billing")).issues
        self._show_rates(next(each.issue_id for each in issues if each.policy))

    async def _draft_policy(self, issue_id: str, folder: Path) -> Path:
        traces, policies = folder / "traces.jsonl", folder / "policies.toml"
        traces.write_bytes(b"\n".join(value for _, value in records_of(self._billing_turns[:_ROUND_TURNS])))
        options = DraftOptions(files=(str(traces),), model=SCRIPTED_MODEL, api_base=self._stand_ins.url)
        with policies.open("w", encoding="utf-8") as file:
            await write_drafts(options, file, *about_issue(self._store, issue_id))
        return policies

    async def _run_billing(self, stage: Stage, release: str) -> list[Reflection]:
        self._fleet.release, reflections = release, []
        for _ in range(_BILLING_ROUNDS):
            self._billing_turns += [self._fleet.refund_turn(self._tick()) for _ in range(_ROUND_TURNS)]
            reflections += await stage.reflect(self._billing_turns[-_ROUND_TURNS:])
        learn(self._store, reflections)
        return reflections

    def _show_rates(self, issue_id: str) -> None:
        issue = issue_detail(self._store, issue_id)
        print(f"{issue.title} · {issue.state}")
        for release in issue.releases:
            show(labelled(release.version, rates.describe(release)))
        if issue.fix:
            show(labelled("fix", issue.fix.detail))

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
