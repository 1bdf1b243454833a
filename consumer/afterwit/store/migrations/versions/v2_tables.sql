-- Version 2's tables on SQLite, as they were released. Never change them.
CREATE TABLE aliases (alias TEXT NOT NULL, issue_id TEXT NOT NULL, PRIMARY KEY (alias));
CREATE TABLE evidence (lesson_id TEXT NOT NULL, text_version TEXT NOT NULL, shown BOOLEAN NOT NULL, measure
    TEXT NOT NULL, traces INTEGER NOT NULL, turns INTEGER NOT NULL, failed INTEGER NOT NULL, turns_squared
    INTEGER NOT NULL, failed_squared INTEGER NOT NULL, turns_by_failed INTEGER NOT NULL, PRIMARY KEY
    (lesson_id, text_version, shown, measure)) WITHOUT ROWID ;
CREATE TABLE examples (issue_id TEXT NOT NULL, digest INTEGER NOT NULL, number INTEGER NOT NULL, reflection_id
    TEXT NOT NULL, trace_id TEXT NOT NULL, error TEXT NOT NULL, rationale TEXT, version TEXT, timestamp
    DOUBLE, has_excerpt BOOLEAN NOT NULL, PRIMARY KEY (issue_id, digest)) WITHOUT ROWID ;
CREATE TABLE feedback (digest BIGINT NOT NULL, number INTEGER NOT NULL, trace INTEGER NOT NULL, dated BOOLEAN
    NOT NULL, hour INTEGER NOT NULL, turn INTEGER, about INTEGER, time DOUBLE NOT NULL, record TEXT NOT NULL,
    PRIMARY KEY (digest));
CREATE TABLE issue_history (number INTEGER NOT NULL, issue_id TEXT NOT NULL, who TEXT NOT NULL, action TEXT
    NOT NULL, at DOUBLE NOT NULL, detail TEXT, undo TEXT, PRIMARY KEY (number));
CREATE TABLE issues (issue_id TEXT NOT NULL, agent TEXT NOT NULL, signature TEXT NOT NULL, subject TEXT NOT
    NULL, category TEXT NOT NULL, scope TEXT NOT NULL, title TEXT NOT NULL, turn_agent TEXT NOT NULL, words
    TEXT NOT NULL, tool TEXT, proposal TEXT, first_recipe BOOLEAN NOT NULL, migrated_title BOOLEAN, revision
    INTEGER DEFAULT '0' NOT NULL, decision TEXT, resolved_in TEXT, merged_into TEXT, resolved_at DOUBLE,
    turns_before INTEGER, seen_before INTEGER, state TEXT NOT NULL, closed BOOLEAN DEFAULT '0' NOT NULL, seen
    INTEGER DEFAULT '0' NOT NULL, transient INTEGER DEFAULT '0' NOT NULL, days INTEGER DEFAULT '0' NOT NULL,
    reported INTEGER DEFAULT '0' NOT NULL, tokens INTEGER DEFAULT '0' NOT NULL, harm DOUBLE DEFAULT '0' NOT
    NULL, cost DOUBLE DEFAULT '0' NOT NULL, first_seen DOUBLE, last_seen DOUBLE, escalated_at DOUBLE, releases
    TEXT, borne_out BOOLEAN NOT NULL, announced BOOLEAN NOT NULL, recurred BOOLEAN NOT NULL, PRIMARY KEY
    (issue_id));
CREATE TABLE lesson_history (number INTEGER NOT NULL, lesson_id TEXT NOT NULL, who TEXT NOT NULL, action TEXT
    NOT NULL, text TEXT NOT NULL, at DOUBLE NOT NULL, reason TEXT, undo TEXT, PRIMARY KEY (number));
CREATE TABLE lessons (lesson_id TEXT NOT NULL, agent TEXT NOT NULL, signature TEXT NOT NULL, subject TEXT NOT
    NULL, category TEXT NOT NULL, scope TEXT NOT NULL, text TEXT NOT NULL, author TEXT NOT NULL, basis TEXT,
    fit BOOLEAN NOT NULL, revision INTEGER DEFAULT '0' NOT NULL, decision TEXT, reviewed BOOLEAN, text_version
    TEXT, since DOUBLE, quiet INTEGER DEFAULT '0' NOT NULL, seen INTEGER DEFAULT '0' NOT NULL, transient
    INTEGER DEFAULT '0' NOT NULL, days INTEGER DEFAULT '0' NOT NULL, harm DOUBLE DEFAULT '0' NOT NULL,
    last_seen DOUBLE, borne_out BOOLEAN, merged_into TEXT, PRIMARY KEY (lesson_id));
CREATE TABLE occurrences (turn INTEGER NOT NULL, issue_id TEXT NOT NULL, dated BOOLEAN NOT NULL, hour INTEGER
    NOT NULL, version TEXT NOT NULL, transient BOOLEAN NOT NULL, harm DOUBLE NOT NULL, cost DOUBLE NOT NULL,
    tokens INTEGER NOT NULL, time DOUBLE, error TEXT, action TEXT, outcome TEXT, repair TEXT, recovered
    BOOLEAN, passed BOOLEAN, PRIMARY KEY (turn, issue_id)) WITHOUT ROWID ;
CREATE TABLE offsets (topic TEXT NOT NULL, partition INTEGER NOT NULL, position INTEGER NOT NULL, PRIMARY KEY
    (topic, partition)) WITHOUT ROWID ;
CREATE TABLE outbox (notice_id TEXT NOT NULL, number INTEGER NOT NULL, type TEXT NOT NULL, notice TEXT NOT
    NULL, created DOUBLE NOT NULL, attempts INTEGER DEFAULT '0' NOT NULL, due DOUBLE DEFAULT '0' NOT NULL,
    leased_until DOUBLE DEFAULT '0' NOT NULL, PRIMARY KEY (notice_id));
CREATE TABLE records (digest BIGINT NOT NULL, dated BOOLEAN NOT NULL, hour INTEGER NOT NULL, rank DOUBLE, turn
    INTEGER, agent TEXT, passed BOOLEAN, reflection TEXT NOT NULL, PRIMARY KEY (digest));
CREATE TABLE releases (agent TEXT NOT NULL, version TEXT NOT NULL, first_seen DOUBLE NOT NULL, number INTEGER
    NOT NULL, PRIMARY KEY (agent, version)) WITHOUT ROWID ;
CREATE TABLE state (name TEXT NOT NULL, value DOUBLE NOT NULL, PRIMARY KEY (name));
CREATE TABLE tallies (issue_id TEXT NOT NULL, version TEXT NOT NULL, dated BOOLEAN NOT NULL, hour INTEGER NOT
    NULL, seen INTEGER NOT NULL, transient INTEGER NOT NULL, reported INTEGER NOT NULL, tokens INTEGER NOT
    NULL, harm DOUBLE NOT NULL, cost DOUBLE NOT NULL, PRIMARY KEY (issue_id, version, dated, hour)) WITHOUT
    ROWID ;
CREATE TABLE traces (trace BIGINT NOT NULL, dated BOOLEAN NOT NULL, hour INTEGER NOT NULL, counts TEXT NOT
    NULL, PRIMARY KEY (trace));
CREATE TABLE traffic (agent TEXT NOT NULL, version TEXT NOT NULL, dated BOOLEAN NOT NULL, hour INTEGER NOT
    NULL, turns INTEGER NOT NULL, PRIMARY KEY (agent, version, dated, hour)) WITHOUT ROWID ;
CREATE TABLE turns (number INTEGER NOT NULL, digest INTEGER NOT NULL, dated BOOLEAN NOT NULL, hour INTEGER NOT
    NULL, trace INTEGER, time DOUBLE, turn_id TEXT, agent TEXT, outline TEXT, critique TEXT, word TEXT, trials
    TEXT, failed BOOLEAN, passed BOOLEAN, awaiting BOOLEAN, PRIMARY KEY (number));
CREATE UNIQUE INDEX turns_by_digest ON turns (digest);
CREATE INDEX turns_by_trace ON turns (trace);
CREATE INDEX turns_by_slot ON turns (dated, hour);
CREATE INDEX turns_awaiting ON turns (number) WHERE awaiting;
CREATE INDEX records_by_slot ON records (dated, hour) WHERE turn IS NOT NULL;
CREATE INDEX records_by_turn ON records (turn, agent, passed) WHERE turn IS NOT NULL;
CREATE INDEX records_by_rank ON records (rank) WHERE rank IS NOT NULL;
CREATE INDEX feedback_by_slot ON feedback (dated, hour);
CREATE INDEX feedback_by_trace ON feedback (trace);
CREATE INDEX feedback_by_number ON feedback (number);
CREATE INDEX traffic_by_slot ON traffic (dated, hour);
CREATE INDEX issues_by_state ON issues (state, first_seen);
CREATE INDEX issues_for_lists ON issues (merged_into, closed, harm DESC, seen DESC, issue_id, state, agent,
    scope, words, releases, reported, cost, tokens, first_seen, last_seen);
CREATE INDEX issues_merged ON issues (merged_into) WHERE merged_into IS NOT NULL;
CREATE INDEX aliases_by_issue ON aliases (issue_id);
CREATE INDEX occurrences_by_slot ON occurrences (dated, hour);
CREATE INDEX occurrences_by_issue ON occurrences (issue_id, turn);
CREATE INDEX tallies_by_slot ON tallies (dated, hour);
CREATE INDEX examples_by_digest ON examples (digest);
CREATE INDEX issue_history_by_issue ON issue_history (issue_id);
CREATE INDEX lessons_for_lists ON lessons (decision, merged_into, scope, fit, borne_out, agent, lesson_id,
    reviewed, harm, seen);
CREATE INDEX lesson_history_by_lesson ON lesson_history (lesson_id);
CREATE INDEX traces_by_slot ON traces (dated, hour);
CREATE INDEX outbox_by_number ON outbox (number);
