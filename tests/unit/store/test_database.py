import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from afterwit.errors import Stop
from afterwit.learning.issues.catalog import all_issues
from afterwit.learning.issues.decisions import merge, undo
from afterwit.learning.issues.states import set_rules
from afterwit.learning.learn import learn
from afterwit.learning.lessons.catalog import lesson_detail, list_lessons
from afterwit.settings.lessons import LearningRules
from afterwit.store import migrations
from afterwit.store.copying import copy_store
from afterwit.store.database import NoStore, Store, StoreUnavailable
from afterwit.store.tables import metadata
from tests.released.services import restore_lessons
from tests.support.postgres import PASSWORD, execute
from tests.support.processes import free_port
from tests.support.reflections import LESSON, failure, recurring, reflection

# When the turns of the dump happened. The dump stands for users' stores: never change it.
DUMP_TIME = 1_790_000_000


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


@pytest.fixture
def version_1(tmp_path):
    path = tmp_path / "old.db"
    run_sql(path, Path(__file__).with_name("version_1.sql").read_text())
    return path


def test_a_version_1_store_keeps_its_lessons_evidence_offsets_and_counted_turns(version_1):
    with Store(version_1, now=lambda: DUMP_TIME) as store:
        statuses = {lesson.subject: lesson.status for lesson in list_lessons(store)}
        assert statuses == {"lookup": "active", "refund": "rejected", "search": "candidate"}
        assert store.positions("reflections") == {0: 12}
        new = reflection("new", failure(), timestamp=DUMP_TIME, lessons={"shown": [LESSON]})
        assert learn(store, [*recurring(timestamp=DUMP_TIME), new]).turns == {"repeated": 3, "counted": 1}
        lesson = lesson_detail(store, LESSON)
        assert next(all_issues(store)).title == "lookup gets bad arguments: invalid order id"
    assert (lesson.text, lesson.seen, lesson.history[-1].by) == ("Ask before lookup.", 5, "ada")
    assert (lesson.trial.own.shown.turns, lesson.trial.own.withheld.failed) == (2, 1)


def test_a_migration_is_applied_wholly_or_not_at_all(version_1):
    def dump():
        with closing(sqlite3.connect(version_1)) as db:
            return list(db.iterdump())

    # The last of the copies needs it.
    run_sql(version_1, "ALTER TABLE trials RENAME withheld_failed TO damaged")
    before = dump()
    with pytest.raises(Stop, match="withheld_failed"):
        Store(version_1)
    assert dump() == before


def test_a_migrated_store_has_the_tables_of_a_new_one(version_1):
    with Store(version_1) as store, store.reading() as db:
        context = MigrationContext.configure(db, opts={"version_table": migrations.VERSION_TABLE.name})
        # Columns that only version 1's turns left empty stay nullable, which SQLite cannot change.
        changes = [each for each in compare_metadata(context, metadata) if each[0][0] != "modify_nullable"]
        names = sorted(change[1].name for change in changes if not change[1].name.startswith("words_index"))
        assert names == ["issues_in_order", "lessons_by_decision"], "PostgreSQL's"
        assert context.get_current_revision() == str(migrations.LATEST)


def test_the_released_lessons_are_issues_whose_counts_can_be_merged_and_parted(tmp_path):
    with Store(restore_lessons(tmp_path / "old.db")) as store:
        issues = {issue.issue_id: (issue.tool, issue.seen, issue.harm) for issue in all_issues(store)}
        assert issues == {
            each.lesson_id: (each.subject, each.seen, each.harm) for each in list_lessons(store)
        }
        first, second, *_ = issues
        assert merge(store, first, second, "ada").seen == issues[first][1] + issues[second][1]
        undo(store, second, "ada")
        assert {issue.issue_id: (issue.tool, issue.seen, issue.harm) for issue in all_issues(store)} == issues


def test_a_released_store_is_copied_whole_to_postgresql_and_carries_on_there(version_1, postgres):
    def contents(store):
        lessons = [lesson_detail(store, each.lesson_id) for each in list_lessons(store)]
        return lessons, list(all_issues(store)), store.positions("reflections")

    new = reflection("new", failure(), timestamp=DUMP_TIME, lessons={"shown": [LESSON]})
    with Store(version_1, now=lambda: DUMP_TIME) as old, Store(postgres.database(), now=old.now) as copy:
        copy_store(old, copy)
        assert contents(copy) == contents(old)
        for store in old, copy:
            assert learn(store, [*recurring(timestamp=DUMP_TIME), new]).turns == {"repeated": 3, "counted": 1}
        assert contents(copy) == contents(old)
        with pytest.raises(Stop, match="already holds"):
            copy_store(old, copy)


def test_a_newer_schema_is_refused_also_by_a_process_that_is_already_running(tmp_path, postgres):
    for path in tmp_path / "lessons.db", postgres.database():
        with Store(path) as store:
            if isinstance(path, str):
                execute(path, "UPDATE afterwit_version SET version_num = '99'")
            else:
                run_sql(path, "PRAGMA user_version = 99")
            for attempt in lambda: Store(store.path), lambda: learn(store, recurring()):
                with pytest.raises(Stop, match=r"schema version 99.*upgrade"):
                    attempt()


def test_a_store_lives_beside_another_programs_tables_and_leaves_them_alone(postgres):
    url = postgres.database()
    for theirs in "SELECT", "CREATE TABLE issues (id int); CREATE TABLE alembic_version (id int)":
        execute(url, theirs)
        with pytest.raises(NoStore):
            Store(url, create=False)
    with ThreadPoolExecutor(4) as pool:
        stores = list(pool.map(Store, [url] * 4))
    for store in stores:
        with store:
            learn(store, recurring())
    execute(url, "INSERT INTO issues VALUES (1); DROP TABLE issues, alembic_version")
    with Store(url, create=False) as store, store.glancing() as db:
        assert [issue.seen for issue in all_issues(store)] == [3]
        assert db.exec_driver_sql("SELECT count(*) FROM issues").scalar() == 1


def test_a_user_who_may_not_create_a_schema_is_told_what_to_ask_for(postgres):
    url, user = postgres.database(), f"guest_{free_port()}"
    execute(url, f"CREATE TABLE orders (id int); CREATE ROLE {user} LOGIN PASSWORD '{PASSWORD}'")
    with pytest.raises(Stop, match="CREATE SCHEMA afterwit_store"):
        Store(make_conninfo(url, user=user))
    execute(url, f"CREATE SCHEMA afterwit_store AUTHORIZATION {user}")
    with Store(make_conninfo(url, user=user)) as store:
        assert learn(store, recurring()).turns == {"counted": 3}


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://ada:hunter2@127.0.0.1:{port}/db", "refused"),
        ("postgres://127.0.0.1:{port}/db?user=ada&password=hunter2", "refused"),
        ("postgresql://ada:x@hunter2@127.0.0.1:{port}/db", "%40"),
        ("postgresql://ada:hunter2/db", "USER:PASSWORD"),
        ("host=127.0.0.1 port={port} password=hunter2", "refused"),
        (" host=127.0.0.1,127.0.0.1 port={port} password='hunter2 x'", "refused"),
        ("postgresql://ada:hunter2/%@127.0.0.1:{port},127.0.0.1:{port}/db", "refused"),
        ("Host=127.0.0.1;Port={port};Password=hunter2", "libpq"),
        ("jdbc:postgresql://127.0.0.1:{port}/db?password=hunter2", "libpq"),
        ("mysql://ada:hunter2@127.0.0.1:{port}/db", "postgresql://"),
    ],
)
def test_an_error_names_its_cause_and_never_the_password(url, cause):
    with pytest.raises(Stop, match=cause) as error:
        Store(url.format(port=free_port()))
    assert "hunter2" not in str(error.value)
    assert isinstance(error.value, StoreUnavailable) == (cause == "refused")


def test_each_of_libpqs_forms_opens_the_same_store_past_a_host_that_is_down(postgres):
    with Store(url := postgres.database()):
        given, down = conninfo_to_dict(url), free_port()
    several = given | {"host": f"127.0.0.1,{given['host']}", "port": f"{down},{given['port']}"}
    for form in (make_conninfo(**given), make_conninfo(**several), url.replace("@", f"@127.0.0.1:{down},")):
        with Store(form, create=False) as store:
            assert store.name.endswith(given["dbname"])


def test_a_wrong_password_or_database_is_not_waited_for(postgres):
    for url in postgres.url + "_absent", postgres.url.replace("afterwit:", "nobody:"):
        with pytest.raises(Stop, match=r"does not exist|authentication") as error:
            Store(url)
        assert not isinstance(error.value, StoreUnavailable)
        assert PASSWORD not in str(error.value)


def test_other_files_are_refused_and_left_as_they_were(tmp_path):
    run_sql(tmp_path / "other.db", "CREATE TABLE orders (id)")
    (tmp_path / "notes.txt").write_text("not a database " * 100)
    for name, cause in ("other.db", "another program"), ("notes.txt", "not a database"):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(Stop, match=cause):
            Store(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


def test_a_rule_that_is_not_given_again_stays(store):
    set_rules(store, LearningRules(min_turns=5))
    set_rules(store, LearningRules(window_days=7))
    learn(store, recurring(turns=4))
    assert lesson_detail(store, LESSON).status == "candidate"


@pytest.mark.parametrize("database", ["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def test_learners_that_create_and_fill_one_store_at_once_count_each_turn_once(database, tmp_path, request):
    path = tmp_path / "shared.db" if database == "sqlite" else request.getfixturevalue(database).database()

    def work(_):
        with Store(path) as store:
            return sum(learn(store, [turn]).turns["counted"] for turn in recurring(turns=8))

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(work, range(4))) == 8


def test_reading_does_not_wait_for_a_write(store):
    learn(store, recurring())
    with store.writing() as db:
        db.exec_driver_sql("DELETE FROM lessons")
        assert len(list_lessons(store)) == 1


@pytest.fixture
def small_log(tmp_path, monkeypatch):
    """A store whose log may have 200 kB, a function that writes 50 kB to it, and the log's file."""
    for module in "location", "database":
        monkeypatch.setattr(f"afterwit.store.{module}.MOST_LOG_BYTES", 200_000)
    numbers = count()

    def write():
        with store.writing() as db:
            db.exec_driver_sql("INSERT INTO passages VALUES (?, 1, ?)", (next(numbers), "x" * 50_000))

    with Store(tmp_path / "log.db") as store:
        yield store, write, tmp_path / "log.db-wal"


def test_the_log_stays_small_though_reads_always_overlap(small_log):
    store, write, log_file = small_log
    stopping, sizes = threading.Event(), []

    def keep_reading():
        earlier = ExitStack()
        while not stopping.wait(0.002):
            (later := ExitStack()).enter_context(store.reading())
            earlier.close()
            earlier = later
        earlier.close()

    (reader := threading.Thread(target=keep_reading)).start()
    try:
        for _ in range(40):
            write()
            sizes.append(log_file.stat().st_size)
    finally:
        stopping.set()
        reader.join()
    assert max(sizes) < 300_000


def test_a_read_that_never_ends_is_named_and_holds_up_few_writes(small_log, monkeypatch, caplog):
    store, write, log_file = small_log
    monkeypatch.setattr("afterwit.store.database._READERS_SECONDS", 0.01)
    with store.reading():
        for _ in range(20):
            write()
    assert 0 < caplog.text.count("keeps a read open") <= 6
    for _ in range(6):
        write()
    assert log_file.stat().st_size < 300_000
