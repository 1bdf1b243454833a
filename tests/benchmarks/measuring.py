"""Runs a process, and reads what it took. Linux only."""

import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.kafka import Cluster, LocalKafka
from tests.support.processes import environment


@dataclass
class Took:
    cpu_seconds: float
    peak_mb: float


def measure(command, timeout=900, meanwhile=None):
    """The peak comes from /proc, because the one in rusage starts at the parent's."""
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            list(map(str, command)), stdout=subprocess.DEVNULL, stderr=log, env=environment()
        )
        if meanwhile:
            try:
                meanwhile(process)
            except BaseException:
                process.kill()
                raise
        deadline, peak_kb = time.monotonic() + timeout, 0
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                if line.startswith("VmHWM:"):
                    peak_kb = int(line.split()[1])
            if time.monotonic() > deadline:
                process.kill()
            time.sleep(0.02)
        _, status, usage = ended
        process.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        assert process.returncode == 0, log.read()[-3000:].decode()
    return Took(usage.ru_utime + usage.ru_stime, peak_kb / 1024)


def side_by_side(contenders, many, few, rounds):
    """Each contender's CPU in each round, less that on a tiny input, which leaves out start-up."""
    runs = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, cpu_seconds in contenders.items():
            runs[name].append(cpu_seconds(many) - cpu_seconds(few))
    return runs


@contextmanager
def broker():
    if address := os.environ.get("AFTERWIT_TEST_BROKERS"):
        yield Cluster(address)
        return
    with tempfile.TemporaryDirectory() as directory:
        node = LocalKafka(Path(directory))
        try:
            yield node.start()
        finally:
            node.stop()


def verdict(met):
    return "met" if met else "MISSED"
