"""Version 2: issues, releases and feedback. Version 1, which was SQLite only, had lessons alone."""

import hashlib
import re
from pathlib import Path

from alembic import op

from afterwit.store.rows import digest_of

revision = "2"
down_revision = None

_REBUILT = ("state", "offsets", "turns", "lessons", "tallies", "examples", "history", "trials")

_COPIES = (
    "INSERT INTO state SELECT * FROM old_state",
    "INSERT INTO offsets SELECT * FROM old_offsets",
    "INSERT INTO turns (digest, dated, hour) SELECT digest, dated, hour FROM old_turns ORDER BY hour",
    """INSERT INTO tallies (issue_id, dated, hour, version, seen, transient, harm, reported, tokens, cost)
    SELECT lesson_id, dated, hour, '', seen, transient, harm, 0, 0, 0 FROM old_tallies""",
    # One for each turn of a tally, so that these counts can be merged and parted like any others.
    """INSERT INTO occurrences
        (turn, issue_id, dated, hour, version, transient, harm, tokens, cost)
    WITH RECURSIVE each AS (
        SELECT *, 1 AS n FROM old_tallies UNION ALL
        SELECT lesson_id, dated, hour, seen, transient, harm, n + 1 FROM each WHERE n < seen
    )
    SELECT -row_number() OVER (), lesson_id, dated, hour, '', n <= transient, harm / seen, 0, 0
    FROM each""",
    """INSERT OR REPLACE INTO examples
        (issue_id, digest, number, reflection_id, trace_id, timestamp, error, rationale, has_excerpt)
    SELECT lesson_id, digest_of(reflection_id), number - (SELECT max(number) FROM old_examples),
        reflection_id, trace_id, timestamp, error, rationale, 0 FROM old_examples""",
    """INSERT INTO lesson_history (number, lesson_id, at, who, action, text, reason)
    SELECT * FROM old_history""",
    """INSERT INTO lessons (lesson_id, agent, signature, subject, category, scope, text, author, decision,
        fit, text_version, since, quiet)
    SELECT lesson_id, agent, signature, subject, category, scope, text, author, decision,
        scope = 'agent' AND names(text, subject), iif(since IS NULL, NULL, version_of(text)), since,
        coalesce(quiet, 0)
    FROM old_lessons LEFT JOIN old_trials USING (lesson_id)""",
    """INSERT INTO issues (issue_id, agent, turn_agent, signature, subject, tool, category, scope, proposal,
        seen, transient, harm, days, last_seen, first_seen, title, words, state, borne_out, announced,
        recurred, first_recipe, migrated_title)
    SELECT lesson_id, agent, substr(agent, 1, 200), signature, subject, subject, category, scope, text,
        seen, transient, harm, days, last_seen, first_seen, title, casefold(agent || ' ' || title),
        iif(first_seen < newest_turn - 7 * 86400, 'ongoing', 'new'),
        seen >= min_turns AND (seen - transient >= min_turns OR days >= min(3, min_turns)), seen >= min_turns,
        0, 1, 1
    FROM (SELECT *,
        coalesce((SELECT value FROM state WHERE name = 'min_turns'), 3) AS min_turns,
        (SELECT value FROM state WHERE name = 'newest_turn') AS newest_turn,
        coalesce((SELECT min(hour) * 3600 FROM tallies WHERE issue_id = lesson_id AND dated), last_seen)
            AS first_seen,
        substr(subject || ': ' || coalesce(
            (SELECT error FROM examples WHERE issue_id = lesson_id ORDER BY number DESC), category
        ), 1, 160) AS title
    FROM old_lessons)""",
    # Version 1 did not know which turns shared a trace, so each stands as a trace of its own.
    *(
        f"""INSERT INTO evidence (lesson_id, text_version, shown, measure, traces, turns, turns_squared,
            failed, failed_squared, turns_by_failed)
        SELECT lesson_id, text_version, {group == "shown"}, '{measure}', {group}, {group}, {group},
            {", ".join([f"{group}_{column}"] * 3)} FROM old_trials JOIN lessons USING (lesson_id)"""
        for group in ("shown", "withheld")
        for measure, column in (("own", "own"), ("overall", "failed"))
    ),
)


def upgrade() -> None:
    db = op.get_bind()
    for name in _REBUILT:
        op.rename_table(name, f"old_{name}")
    for index in "turns_by_age", "lessons_by_decision", "tallies_by_age", "examples_by_lesson":
        op.drop_index(index)
    for statement in Path(__file__).with_name("v2_tables.sql").read_text(encoding="utf-8").split(";\n"):
        db.exec_driver_sql(statement)
    sqlite = db.connection.driver_connection
    assert sqlite
    sqlite.create_function("digest_of", 1, digest_of)
    sqlite.create_function("casefold", 1, str.casefold)
    sqlite.create_function("version_of", 1, lambda text: hashlib.sha256(text.encode()).hexdigest()[:8])
    sqlite.create_function("names", 2, _names)
    for statement in _COPIES:
        db.exec_driver_sql(statement)
    for name in reversed(_REBUILT):
        op.drop_table(f"old_{name}")


def _names(text: str, subject: str) -> bool:
    """Version 1's test of whether a text is grounded."""
    text, subject = (re.sub(r"[\W_]+", " ", each.casefold()).strip() for each in (text, subject))
    return bool(subject and re.search(rf"(?<![a-z0-9]){re.escape(subject)}(?![a-z0-9])", text))
