"""Scores mining on the labelled transcripts: failed calls found, and how well priority ranks failed runs.

python -m tests.benchmarks.transcripts [--fit]
"""

import argparse
import gzip
import json
import random
import sys
from collections import Counter
from dataclasses import dataclass

import numpy as np

from afterwit.ingest.transcripts import transcript_events
from afterwit.mining import MinedTurn
from afterwit.mining.detectors import DETECTORS
from afterwit.mining.priority import HIGH_PRIORITY
from tests.support.data import DATA
from tests.support.mining import MINER, turn_of

FEWEST_FAILED_RUNS = 8
FOLDS = 5
SHUFFLES = 10
PENALTY = 2.0
FLOORS = {name: each.least_weight or each.weight for name, each in DETECTORS.items()}
NAMES = list(FLOORS)


@dataclass
class Run:
    data_set: str
    labels: dict
    mined: MinedTurn

    @property
    def task(self):
        """Ids are SET:TASK:TRIAL, SETUP/TASK/TRIAL, or one for each task."""
        parts = self.labels["id"].replace("/", ":").split(":")
        return self.data_set, parts[min(1, len(parts) - 1)]


def read_runs():
    runs = []
    for path in sorted((DATA / "transcripts").glob("*.jsonl.gz")):
        name = path.name.partition(".")[0]
        lines = path.with_name(f"{name}.labels.jsonl").read_text().splitlines()
        labels = {label["id"]: label for label in map(json.loads, lines)}
        with gzip.open(path) as file:
            runs += [
                Run(name, labels[run["id"]], MINER.mine(turn_of(transcript_events(run))))
                for run in map(json.loads, file)
            ]
    return runs


def flagged_calls(runs):
    """For each label, how many calls have it and how many of those were flagged."""
    calls, flagged = Counter(), Counter()
    for run in runs:
        found = {failure.call for failure in run.mined.failure_path}
        for call in range(1, run.labels["tool_calls"] + 1):
            label = next(
                (name for name in ("failed", "succeeded") if call in run.labels[f"{name}_calls"]), "unclear"
            )
            calls[label] += 1
            flagged[label] += call in found
    return calls, flagged


class Ranking:
    """The runs of the data sets that hold enough failed ones, as arrays."""

    def __init__(self, runs):
        failed = Counter(run.data_set for run in runs if not run.labels["passed"])
        self.sets = sorted(name for name, count in failed.items() if count >= FEWEST_FAILED_RUNS)
        self.runs = [run for run in runs if run.data_set in self.sets]
        self.failed = np.array([not run.labels["passed"] for run in self.runs])
        self.set_of = np.array([self.sets.index(run.data_set) for run in self.runs])
        self.strengths = np.zeros((len(self.runs), len(NAMES)))
        for row, run in enumerate(self.runs):
            for signal in run.mined.signals:
                self.strengths[row, NAMES.index(signal.name)] = DETECTORS[signal.name].strength(signal.count)

    def fit(self, rows):
        """Logistic regression by coordinate descent, with each weight held at or above its floor.

        Data sets count equally. Each has an offset of its own while fitting, so that the weights
        cannot learn which set fails most; the bias is the offsets' mean.
        """
        _, set_of, sizes = np.unique(self.set_of[rows], return_inverse=True, return_counts=True)
        columns = np.c_[self.strengths[rows], np.eye(len(sizes))[set_of]]
        share = len(set_of) / len(sizes) / sizes[set_of]
        floors = np.r_[list(FLOORS.values()), np.full(len(sizes), -np.inf)]
        penalties = np.where(np.isfinite(floors), PENALTY, 0)
        weights = np.maximum(floors, 0)
        for _ in range(40):
            for at, column in enumerate(columns.T):
                chance = 1 / (1 + np.exp(-columns @ weights))
                slope = (share * (chance - self.failed[rows])) @ column + penalties[at] * weights[at]
                curve = (share * chance * (1 - chance)) @ column**2 + PENALTY
                weights[at] = max(floors[at], weights[at] - slope / curve)
        return weights[: len(NAMES)], weights[len(NAMES) :].mean()

    def held_out(self, groups):
        """Each run's score from a fit that saw none of its group."""
        scores = np.zeros(len(self.runs))
        for group in set(groups):
            weights, _ = self.fit(groups != group)
            scores[groups == group] = self.strengths[groups == group] @ weights
        return scores

    def folds_by_task(self, seed):
        tasks = sorted({run.task for run in self.runs})
        random.Random(seed).shuffle(tasks)
        tasks.sort(key=lambda task: task[0])  # Deals each set's tasks evenly.
        fold_of = {task: position % FOLDS for position, task in enumerate(tasks)}
        return np.array([fold_of[run.task] for run in self.runs])

    def aucs(self, scores):
        """For each set, the chance that a failed run scores above a passed one; a tie counts half."""
        scores = np.round(scores, 9)
        gaps = [
            scores[(self.set_of == at) & self.failed][:, None] - scores[(self.set_of == at) & ~self.failed]
            for at in range(len(self.sets))
        ]
        return np.array([(np.sign(gap).mean() + 1) / 2 for gap in gaps])


def print_calls(runs):
    counted = sum(run.mined.tool_calls == run.labels["tool_calls"] for run in runs)
    print(f"{len(runs)} runs; the count of calls is right in {counted}")
    calls, flagged = flagged_calls(runs)
    for label in ("failed", "succeeded", "unclear"):
        print(
            f"{label} calls flagged: {flagged[label]} of {calls[label]} ({flagged[label] / calls[label]:.2%})"
        )


def print_priority(ranking):
    def scored(field):
        return np.array([getattr(run.mined, field) for run in ranking.runs])

    by_task = [ranking.aucs(ranking.held_out(ranking.folds_by_task(seed))) for seed in range(SHUFFLES)]
    print(f"\n{'AUC':24}{'mean':>7}" + "".join(f"{name:>9}" for name in ranking.sets))
    for title, aucs in (
        ("folds by task", np.mean(by_task, axis=0)),
        ("data set left out", ranking.aucs(ranking.held_out(ranking.set_of))),
        ("shipped weights", ranking.aucs(scored("priority"))),
        ("count of failures", ranking.aucs(scored("failures"))),
        ("count of calls", ranking.aucs(scored("tool_calls"))),
    ):
        print(f"{title:24}{aucs.mean():7.3f}" + "".join(f"{auc:9.3f}" for auc in aucs))
    means = np.mean(by_task, axis=1)
    print(f"folds by task, over {SHUFFLES} shuffles: {means.min():.3f} to {means.max():.3f}")
    high = scored("priority") >= HIGH_PRIORITY
    print(
        f"priority of {HIGH_PRIORITY} or more: {high[ranking.failed].mean():.0%} of failed runs, "
        f"{high[~ranking.failed].mean():.0%} of passed ones"
    )


def print_weights(ranking):
    weights, bias = ranking.fit(np.ones(len(ranking.runs), bool))
    rounded = {name: round(float(weight), 2) for name, weight in zip(NAMES, weights, strict=True)}
    raised = {name: weight for name, weight in rounded.items() if weight > FLOORS[name]}
    print(f"bias: {bias:.2f}\nweights above their least: {json.dumps(raised)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--fit", action="store_true", help="print the bias and the detectors' weights")
    arguments = parser.parse_args()
    if not (runs := read_runs()):
        sys.exit(f"No transcripts under {DATA}; set AFTERWIT_TEST_DATA.")
    if arguments.fit:
        print_weights(Ranking(runs))
    else:
        print_calls(runs)
        print_priority(Ranking(runs))


if __name__ == "__main__":
    main()
