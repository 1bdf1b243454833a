"""Two bridges and three consumers on an Apache Kafka cluster of their own, under faults."""

import math
import random
import signal
import subprocess
import threading
import time
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from itertools import count, cycle

from tests.support.deployment import Deployment, get
from tests.support.faults.tally import Tally
from tests.support.faults.traffic import POLICIES, Traffic
from tests.support.kafka import LocalCluster
from tests.support.processes import AFTERWIT, environment, free_port
from tests.support.scripted_model import Reply, ScriptedModel, critique, error

_PARTITIONS, _SOURCE_PARTITIONS = 6, 4
_PATIENCE = 180
_MOST_ON_THEIR_WAY = 20_000
_UNDER_FAULTS = 0.95
"""The share of the turns over which the faults are spread."""


class Stall(Exception):
    pass


class Replicas:
    """The processes of one command."""

    def __init__(self, directory, words, size, session_timeout, seed):
        self._directory, self._words, self._session_timeout = directory, words, session_timeout
        self._chance, self._numbers = random.Random(seed), count()
        self._processes = [self._start() for _ in range(size)]

    def _start(self):
        port, log = free_port(), self._directory / f"{self._words[0]}-{next(self._numbers)}.log"
        words = [*self._words, "--session-timeout", self._session_timeout, "--metrics-port", port]
        words += [
            "--commit-interval",
            1,
            "--connect-timeout",
            _PATIENCE,
        ]  # It may start while a node is down.
        grpc_address = f"127.0.0.1:{free_port()}"
        words += ["--listen-grpc", grpc_address] * (self._words[0] == "bridge")
        with log.open("wb") as output:
            process = subprocess.Popen([*AFTERWIT, *map(str, words)], stderr=output, env=environment())
        process.port, process.log, process.grpc_address = port, log, grpc_address
        return process

    def grpc_addresses(self):
        return [process.grpc_address for process in self._processes]

    def is_healthy(self):
        for process in self._processes:
            assert process.poll() is None, f"{process.log} gave up: {process.log.read_text()[-2000:]}"
        return all(get(process.port, "/readyz")[0] == 200 for process in self._processes)

    def kill(self):
        self._replace(signal.SIGKILL, -signal.SIGKILL)

    def leave_and_join(self):
        self._replace(signal.SIGTERM, 0)

    def _replace(self, how, status):
        index = self._chance.randrange(len(self._processes))
        _end([self._processes[index]], how, status)
        self._processes[index] = self._start()

    def freeze(self):
        """Past the session timeout, so it wakes while or after its partitions go to the others."""
        process = self._chance.choice(self._processes)
        process.send_signal(signal.SIGSTOP)
        time.sleep(self._session_timeout + self._chance.uniform(1, 4))
        process.send_signal(signal.SIGCONT)

    def stop(self):
        _end(self._processes, signal.SIGTERM, 0)

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()


def _end(processes, how, status):
    for process in processes:
        process.send_signal(how)
    for process in processes:
        assert process.wait(40) == status, f"{process.log}: {process.log.read_text()[-2000:]}"
        assert "Traceback" not in process.log.read_text(), f"{process.log} has a traceback"


class Nodes:
    def __init__(self, kafka, seed):
        self.is_healthy = kafka.is_in_sync
        self._nodes, self._next, self._chance = kafka.nodes, cycle(kafka.nodes), random.Random(seed)

    def kill(self):
        """Each in turn. In a cluster, it may stay down until the others have taken over."""
        node = next(self._next)
        node.stop()
        time.sleep(self._chance.choice([0, 15]) if len(self._nodes) > 1 else 0)
        node.start()


class Model(ScriptedModel):
    def is_healthy(self):
        return True

    def outage(self):
        working, self.default = self.default, error(500)
        time.sleep(10)
        self.default = working


class FaultRun:
    """`faults` lists what befalls each target, as in `{"bridge": ["kill", "freeze"], "node": ["kill"]}`.

    A target recovers before its next fault. Faults of different targets overlap.
    """

    def __init__(self, directory, turns, faults, *, rate, nodes, session_timeout, seed=1, say=print):
        self._directory, self._turns, self._faults, self._rate = directory, turns, faults, rate
        self._session_timeout, self._seed, self._say = session_timeout, seed, say
        self._kafka = LocalCluster(directory, nodes)
        self._model = Model(Reply(critique(verdict="passed"), delay=0.1))
        self._targets = {"node": Nodes(self._kafka, seed), "model": self._model}
        self._done = dict.fromkeys(faults, 0)
        self._stopping = threading.Event()

    def run(self):
        """Returns the counts of what went wrong. `tally` has what was published."""
        with ExitStack() as stack:
            stack.callback(self._kafka.stop)
            self._kafka.start()
            stack.enter_context(self._model)
            self._deploy(stack)
            threads = stack.enter_context(ThreadPoolExecutor(8))
            stack.callback(self._stopping.set)
            self._wait_for(lambda: all(each.is_healthy() for each in self._targets.values()), "the start")
            self._began = time.monotonic()
            reading = threads.submit(self.tally.follow, self._stopping)
            work = [threads.submit(self.traffic.flow, self._turns_a_second, self._stopping)]
            work += [threads.submit(self._afflict, name) for name in self._faults]
            try:
                self._watch(work, reading)
            except Stall as stall:
                self._say(f"STALLED: {stall}")
                return self.tally.wrong() | {"stalls": 1}
            with suppress(Stall):  # The verdict then says what is missing.
                self._wait_for(lambda: not any(self.tally.wrong().values()), "the last records", 90)
            list(threads.map(Replicas.stop, [self._targets["consumer"], self._targets["bridge"]]))
            self._stopping.set()
            reading.result()
            return self.tally.wrong() | {"stalls": 0}

    def _deploy(self, stack):
        kafka = self._kafka
        deployment, source = Deployment(kafka, _PARTITIONS), kafka.topic("otlp", _SOURCE_PARTITIONS)
        policies = self._directory / "policies.toml"
        policies.write_text(POLICIES)
        # So short a grace hides no root span that a bridge lets through too early.
        run = [*deployment.run, *self._model.flags, "--span-grace", 1]
        run += ["--policies", policies, "--model-attempts", 2, "--repeat-window-records", 50_000]
        bridge = ["bridge", *deployment.reading, "--source", source]
        for role, words, size in (("consumer", run, 3), ("bridge", bridge, 2)):
            self._targets[role] = Replicas(self._directory, words, size, self._session_timeout, self._seed)
            stack.callback(self._targets[role].close)
        self.traffic = Traffic(
            kafka, deployment.topic, source, self._turns, self._seed, self._targets["bridge"].grpc_addresses
        )
        letters = [deployment.dead_letters, f"{source}-dead-letters"]
        self.tally = Tally(kafka, self.traffic, deployment.output, deployment.feedback, letters)

    def _due_at(self, name, number):
        """How many turns come before that fault of a target."""
        return _UNDER_FAULTS * self._turns * (number + 0.1) / len(self._faults[name])

    def _turns_a_second(self):
        """It slows down, but never stops, while the faults or the consumers are behind."""
        begun = self.traffic.begun
        unfinished = [(name, done) for name, done in self._done.items() if done < len(self._faults[name])]
        is_ahead = any(begun > self._due_at(name, done + 1) for name, done in unfinished)
        if is_ahead or self.tally.unpublished > _MOST_ON_THEIR_WAY:
            return min(self._rate / 5, 1 + (self._turns - begun) / 60)
        return self._rate

    def _afflict(self, name):
        target = self._targets[name]
        for number, fault in enumerate(self._faults[name]):
            due = self._due_at(name, number)
            self._wait_for(lambda due=due: self.traffic.begun >= due, "the traffic", math.inf)
            began, before = time.monotonic(), self.traffic.begun
            getattr(target, fault)()
            self._wait_for(target.is_healthy, f"every {name} after a {fault}")
            assert self.traffic.begun > before, "no traffic flowed during the fault"
            self._done[name] += 1
            self._model.forget()
            wrong, now = self.tally.wrong(), time.monotonic()
            self._say(
                f"{now - self._began:5.0f} s, fault {sum(self._done.values())}: {name} {fault}, over "
                f"{now - began:.0f} s and {self.traffic.begun - before:,} turns. "
                f"{self.traffic.begun:,} sent, {wrong['lost']:,} on their way, "
                f"{wrong['repeated']} repeated, {wrong['partial']} partial"
            )

    def _watch(self, work, reading):
        """Until `work` is done. Raises what any thread raises, or `Stall` if a turn stays unpublished."""
        oldest, since = 0, time.monotonic()
        while True:
            done, _ = wait([*work, reading], 0.5, FIRST_EXCEPTION)
            for each in done:
                each.result()
            if done.issuperset(work):
                return
            if (missing := self.tally.first_missing) > oldest or missing >= self.traffic.begun:
                oldest, since = missing, time.monotonic()
            elif time.monotonic() - since > _PATIENCE:
                raise Stall(f"waited {_PATIENCE} s for turn {oldest}")

    def _wait_for(self, condition, what, seconds=_PATIENCE):
        deadline = time.monotonic() + seconds
        while not condition():
            if self._stopping.wait(0.5) or time.monotonic() > deadline:
                raise Stall(f"waited {seconds} s for {what}")
