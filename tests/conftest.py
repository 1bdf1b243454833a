import os
import signal
import subprocess

import pytest
from hypothesis import settings

from afterwit.store.database import Store
from tests.support.kafka import Cluster, LocalKafka
from tests.support.postgres import LocalPostgres, Postgres
from tests.support.processes import AFTERWIT, environment

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A broker that lives for minutes never earns back the optimising compiler's CPU.
os.environ.setdefault("KAFKA_OPTS", "-XX:TieredStopAtLevel=1")

MARKERS_OF_FIXTURES = {
    "kafka": "kafka",
    "node": "kafka",
    "stack": "kafka",
    "browser": "browser",
    "postgres": "postgres",
}
ON_BOTH_DATABASES = {"store", "learning", "test_issues_api.py"}


def pytest_generate_tests(metafunc):
    """The tests of what is stored run on both databases, but for the long simulations."""
    test = metafunc.definition
    place = test.path.relative_to(metafunc.config.rootpath).parts
    if (
        "store" in metafunc.fixturenames
        and ON_BOTH_DATABASES & set(place)
        and not test.get_closest_marker("slow")
    ):
        databases = "sqlite", pytest.param("postgresql", marks=pytest.mark.postgres)
        metafunc.parametrize("store", databases, indirect=True)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for fixture in MARKERS_OF_FIXTURES.keys() & item.fixturenames:
            item.add_marker(MARKERS_OF_FIXTURES[fixture])
        if {"integration", "simulation"} & set(item.path.relative_to(item.config.rootpath).parts):
            item.add_marker("slow")


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """Apache Kafka, shared by all tests: use names from `kafka.topic()` and `kafka.name()`."""
    if address := os.environ.get("AFTERWIT_TEST_BROKERS"):
        yield Cluster(address)
        return
    node = LocalKafka(tmp_path_factory.mktemp("kafka"))
    try:
        yield node.start()
    finally:
        node.stop()


@pytest.fixture
def spawn(tmp_path):
    """Starts an afterwit command that is killed when the test ends. `process.log` holds its output."""
    processes = []

    def start(*words, env=None):
        log = tmp_path / f"afterwit-{len(processes)}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                [*AFTERWIT, *map(str, words)], stdout=output, stderr=output, env=environment(**(env or {}))
            )
        process.log = log
        processes.append(process)
        return process

    yield start
    for process in processes:
        process.send_signal(signal.SIGKILL)
        process.wait()


@pytest.fixture(scope="session")
def postgres():
    """PostgreSQL, shared by all tests: use `postgres.database()`."""
    if url := os.environ.get("AFTERWIT_TEST_POSTGRES"):
        with Postgres(url) as server:
            yield server
        return
    with LocalPostgres() as server:
        yield server


@pytest.fixture
def store(request, tmp_path):
    on_postgres = getattr(request, "param", None) == "postgresql"
    with Store(
        request.getfixturevalue("postgres").empty_store() if on_postgres else tmp_path / "lessons.db"
    ) as opened:
        yield opened
