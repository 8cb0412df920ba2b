#include "store/schema.h"

#include "base/memory.h"

#define REFUSE_CHANGE " BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;"

/* Times are microseconds since 1970. store/incident.h explains the columns of 'incidents'. Ids are AUTOINCREMENT
 * because files and refs are named after them, and must not be inherited by a later row. */
const char *const schema_migrations[] = {
    "CREATE TABLE incidents ("
    "  id INTEGER PRIMARY KEY AUTOINCREMENT, project TEXT NOT NULL, ref TEXT NOT NULL, sha TEXT NOT NULL,"
    "  identity TEXT NOT NULL," /* What makes a signal a duplicate: the commit, or the tree of a file event. */
    "  source TEXT NOT NULL, pipeline TEXT NOT NULL, checkout TEXT, created INTEGER NOT NULL, updated INTEGER NOT NULL,"
    "  state TEXT NOT NULL, stage TEXT NOT NULL DEFAULT '', reason TEXT NOT NULL DEFAULT '',"
    "  base TEXT NOT NULL, race INTEGER NOT NULL DEFAULT 0, candidate INTEGER, unwind TEXT NOT NULL DEFAULT '',"
    "  conflicts INTEGER NOT NULL DEFAULT 0, chases INTEGER NOT NULL DEFAULT 0, crashes INTEGER NOT NULL DEFAULT 0,"
    "  gate TEXT NOT NULL DEFAULT 'due', wake INTEGER NOT NULL DEFAULT 0, usage_json TEXT,"
    "  setbacks INTEGER NOT NULL DEFAULT 0,"
    "  judging INTEGER NOT NULL DEFAULT 0," /* See incident/lifecycle/submissions.h. */
    /* What the last race found. 'trusted' is NULL until one has ended. */
    "  failure_json TEXT, fingerprint TEXT, trusted INTEGER,"
    /* store/incident.h explains these. */
    "  pull_json TEXT, merged TEXT, jobs_json TEXT, issue_json TEXT, parent INTEGER, \"group\" INTEGER,"
    "  pull_number INTEGER AS (pull_json ->> 'number'), issue_number INTEGER AS (issue_json ->> 'number'),"
    "  UNIQUE (project, ref, identity));"
    "CREATE INDEX incidents_by_project ON incidents (project, id);"
    "CREATE INDEX incidents_by_state ON incidents (state, id);"
    "CREATE INDEX incidents_by_both ON incidents (project, state, id);"
    "CREATE INDEX incidents_sha ON incidents (project, sha);"
    "CREATE INDEX incidents_pull ON incidents (project, pull_number) WHERE pull_number IS NOT NULL;"
    "CREATE INDEX incidents_issue ON incidents (project, issue_number) WHERE issue_number IS NOT NULL;"
    "CREATE INDEX incidents_parent ON incidents (parent) WHERE parent IS NOT NULL;"
    "CREATE INDEX incidents_snapshot ON incidents (sha) WHERE checkout IS NOT NULL;"
    "CREATE INDEX incidents_open ON incidents (id) WHERE " SQL_IS_OPEN ";"
    "CREATE INDEX incidents_updated ON incidents (updated, state, project);"

    /* A signal that needs a fetch first has no result until then. */
    "CREATE TABLE signals ("
    "  id INTEGER PRIMARY KEY AUTOINCREMENT, time INTEGER NOT NULL, project TEXT NOT NULL, source TEXT NOT NULL,"
    "  ref TEXT NOT NULL, sha TEXT, log TEXT, result TEXT, reason TEXT NOT NULL DEFAULT '',"
    "  incident INTEGER REFERENCES incidents ON DELETE CASCADE);"
    "CREATE INDEX signals_incident ON signals (incident);"
    "CREATE INDEX signals_logged ON signals (incident) WHERE log IS NOT NULL;"
    "CREATE INDEX signals_time ON signals (time) WHERE log IS NULL;"
    "CREATE INDEX signals_pending ON signals (project) WHERE result IS NULL;"

    /* The EVENTs of hooks/event.h. One without a result waits for the forge's API, until 'due' after a failure. */
    "CREATE TABLE inbox ("
    "  id INTEGER PRIMARY KEY, time INTEGER NOT NULL, project TEXT NOT NULL, source TEXT NOT NULL, key TEXT, sha TEXT,"
    "  event_json TEXT NOT NULL, result TEXT, reason TEXT NOT NULL, incident INTEGER,"
    "  tries INTEGER NOT NULL DEFAULT 0, due INTEGER NOT NULL DEFAULT 0, UNIQUE (project, key));"
    "CREATE INDEX inbox_pending ON inbox (project, id) WHERE result IS NULL;"
    "CREATE INDEX inbox_sha ON inbox (sha) WHERE result IS NOT NULL AND sha IS NOT NULL;"
    /* By the forge's clock, a fork's pull has had this head at least 'since' then and until 'seen', and had another at
     * 'other_seen'. A writer opted in for 'allowed'. */
    "CREATE TABLE fork_pulls ("
    "  project TEXT NOT NULL, number INTEGER NOT NULL, head TEXT NOT NULL, since INTEGER NOT NULL, allowed TEXT,"
    "  seen INTEGER NOT NULL, other_seen INTEGER NOT NULL, PRIMARY KEY (project, number));"
    "CREATE TABLE cursors (project TEXT PRIMARY KEY, cursor_json TEXT NOT NULL);" /* How far polling has got. */

    /* 'head' is 'base' plus the patch. 'spent' says why the candidate may not be promoted again. 'patch' is
       json_bytes(). */
    "CREATE TABLE candidates ("
    "  id INTEGER PRIMARY KEY AUTOINCREMENT, incident INTEGER NOT NULL REFERENCES incidents ON DELETE CASCADE,"
    "  race INTEGER NOT NULL, fixer TEXT NOT NULL, verdict TEXT NOT NULL, reason TEXT NOT NULL, rank INTEGER,"
    "  flags_json TEXT NOT NULL, files_json TEXT NOT NULL, digest TEXT, added INTEGER NOT NULL,"
    "  removed INTEGER NOT NULL, base TEXT NOT NULL, head TEXT, verified INTEGER NOT NULL, environment TEXT,"
    "  spent TEXT, patch TEXT NOT NULL, sources_json TEXT, chain_json TEXT, details_json TEXT, round INTEGER,"
    "  started_msec INTEGER, duration_msec INTEGER, dropped_json TEXT, dropped_hunks_json TEXT,"
    /* For statistics, an author's submitted patches count as one fixer's. */
    "  maker TEXT AS (iif(instr(fixer, '@'), substr(fixer, 1, instr(fixer, '@')), fixer)));"
    "CREATE INDEX candidates_incident ON candidates (incident, race);"

    /* store/workers/assignments.h. 'token' and 'claim' are hashes; 'heard' counts the attempt's events, and 'seen' is
     * when it last called. 'spec' is the race's, without the project; 'brief' is what the pack job made of it. */
    "CREATE TABLE assignments ("
    "  id INTEGER PRIMARY KEY AUTOINCREMENT, incident INTEGER NOT NULL REFERENCES incidents ON DELETE CASCADE,"
    "  race INTEGER, state TEXT NOT NULL DEFAULT 'open', reason TEXT NOT NULL DEFAULT '',"
    "  created INTEGER NOT NULL, expires INTEGER NOT NULL, token TEXT, claim TEXT, attempt INTEGER NOT NULL DEFAULT 0,"
    "  node TEXT, seen INTEGER, heard INTEGER NOT NULL DEFAULT 0, losses INTEGER NOT NULL DEFAULT 0,"
    "  claims_json TEXT NOT NULL DEFAULT '[]', haves_json TEXT, spec_json TEXT, brief_json TEXT);"
    "CREATE INDEX assignments_incident ON assignments (incident);"
    "CREATE INDEX assignments_alive ON assignments (id) WHERE state <> 'closed';"
    "CREATE TRIGGER assignment_ends AFTER UPDATE OF state ON incidents"
    "  WHEN old.state <> new.state AND (old.state, new.state) <> ('queued', 'repairing') BEGIN"
    "  UPDATE assignments SET state = 'closed', reason = 'its incident is ' || new.state, spec_json = NULL,"
    "  brief_json = NULL WHERE incident = new.id AND state <> 'closed'; END;"
    /* incident/workers/nomad_sync.h. 'job' is Nomad's id. */
    "CREATE TABLE dispatches ("
    "  assignment INTEGER PRIMARY KEY REFERENCES assignments ON DELETE CASCADE, key TEXT NOT NULL UNIQUE,"
    "  state TEXT NOT NULL DEFAULT 'due', job TEXT, news TEXT, lost INTEGER NOT NULL DEFAULT 0,"
    "  tries INTEGER NOT NULL DEFAULT 0, due INTEGER NOT NULL DEFAULT 0);"
    "CREATE INDEX dispatches_alive ON dispatches (due) WHERE state <> 'over';"

    /* store/intake/submissions.h. 'name' is its candidate's, and 'race' the one in which it got its verdict. */
    "CREATE TABLE submissions ("
    "  id INTEGER PRIMARY KEY AUTOINCREMENT, incident INTEGER NOT NULL REFERENCES incidents ON DELETE CASCADE,"
    "  time INTEGER NOT NULL, name TEXT, profile TEXT, person TEXT NOT NULL, title TEXT NOT NULL,"
    "  key TEXT NOT NULL UNIQUE, race INTEGER, tries INTEGER NOT NULL DEFAULT 0, verdict TEXT, reason TEXT,"
    "  digest TEXT, files_json TEXT NOT NULL);"
    "CREATE INDEX submissions_incident ON submissions (incident, race);"
    "CREATE INDEX submissions_person ON submissions (person, time);"
    /* 'day' counts days since 1970. */
    "CREATE TABLE profile_usage ("
    "  profile TEXT NOT NULL, day INTEGER NOT NULL, cpu_usec INTEGER NOT NULL, network_bytes INTEGER NOT NULL,"
    "  commands INTEGER NOT NULL, sandboxes INTEGER NOT NULL, submissions INTEGER NOT NULL,"
    "  disk_bytes INTEGER NOT NULL, peak_memory INTEGER NOT NULL, PRIMARY KEY (profile, day)) WITHOUT ROWID;"

    /* One attempt at one stage; store/lifecycle/steps.h has the states. The stage's options are kept so that it can
     * be undone whatever becomes of the configuration. */
    "CREATE TABLE steps ("
    "  id INTEGER PRIMARY KEY AUTOINCREMENT, incident INTEGER NOT NULL REFERENCES incidents ON DELETE CASCADE,"
    "  time INTEGER NOT NULL, stage TEXT NOT NULL, target TEXT NOT NULL, options_json TEXT NOT NULL,"
    "  fixer TEXT NOT NULL, digest TEXT NOT NULL, base TEXT NOT NULL, head TEXT NOT NULL,"
    "  state TEXT NOT NULL, reason TEXT NOT NULL DEFAULT '', race INTEGER NOT NULL,"
    "  setbacks INTEGER NOT NULL DEFAULT 0);"
    "CREATE INDEX steps_incident ON steps (incident);"
    "CREATE INDEX steps_target ON steps (target, state);"

    /* store/lifecycle/pushes.h. 'news' is set while CI has said something that the step has not looked at. */
    "CREATE TABLE pushes ("
    "  id INTEGER PRIMARY KEY, project TEXT NOT NULL, incident INTEGER NOT NULL REFERENCES incidents ON DELETE CASCADE,"
    "  step INTEGER NOT NULL, sha TEXT NOT NULL, kind TEXT NOT NULL, branch TEXT NOT NULL, landed INTEGER NOT NULL,"
    "  pull_json TEXT, ci TEXT, detail TEXT, news INTEGER NOT NULL DEFAULT 0, UNIQUE (step, sha));"
    "CREATE INDEX pushes_sha ON pushes (project, sha);"
    "CREATE INDEX pushes_incident ON pushes (incident);"

    "CREATE TABLE approvals ("
    "  incident INTEGER NOT NULL REFERENCES incidents ON DELETE CASCADE, stage TEXT NOT NULL, target TEXT NOT NULL,"
    "  digest TEXT NOT NULL, time INTEGER NOT NULL, person TEXT NOT NULL, PRIMARY KEY (incident, stage, digest));"
    "CREATE INDEX approvals_target ON approvals (target);"
    "CREATE TABLE holds (target TEXT PRIMARY KEY, incident INTEGER NOT NULL, time INTEGER NOT NULL);"
    "CREATE TABLE pauses (project TEXT PRIMARY KEY, person TEXT NOT NULL);" /* The project '' is all. */
    /* What counts against the daily caps. It outlives its incident. */
    "CREATE TABLE spending ("
    "  incident INTEGER NOT NULL, what TEXT NOT NULL, project TEXT NOT NULL, time INTEGER NOT NULL,"
    "  PRIMARY KEY (incident, what));"
    "CREATE INDEX spending_time ON spending (project, what, time);"
    "CREATE TABLE rejections ("
    "  project TEXT NOT NULL, digest TEXT NOT NULL, incident INTEGER NOT NULL, PRIMARY KEY (project, digest));"
    "CREATE TABLE rollbacks (project TEXT NOT NULL, digest TEXT NOT NULL, PRIMARY KEY (project, digest));"

    /* Commits on which the checks passed; 'checkout' is '' unless it is a snapshot of one. */
    "CREATE TABLE greens ("
    "  project TEXT NOT NULL, ref TEXT NOT NULL, checkout TEXT NOT NULL, sha TEXT NOT NULL, witness TEXT NOT NULL,"
    "  time INTEGER NOT NULL, PRIMARY KEY (project, ref, checkout, sha));"
    "CREATE INDEX greens_fix ON greens (sha) WHERE witness = 'fix';"
    /* What was installed when the default branch last passed. */
    "CREATE TABLE versions (project TEXT PRIMARY KEY, versions_json TEXT NOT NULL);"

    /* One request to a model. It counts against the daily budget even once its incident is gone. */
    "CREATE TABLE charges ("
    "  incident INTEGER NOT NULL, model TEXT NOT NULL, time INTEGER NOT NULL, tokens INTEGER NOT NULL,"
    "  micros INTEGER NOT NULL, turns INTEGER NOT NULL);"
    "CREATE INDEX charges_incident ON charges (incident);"
    "CREATE INDEX charges_time ON charges (time);"
    /* Trouble that a person should hear of once. A breaker's subject is a model, which rests up to 'until'. */
    "CREATE TABLE alerts ("
    "  id INTEGER PRIMARY KEY AUTOINCREMENT, time INTEGER NOT NULL, kind TEXT NOT NULL, subject TEXT NOT NULL,"
    "  incident INTEGER, text TEXT NOT NULL, until INTEGER, closed INTEGER);"
    "CREATE UNIQUE INDEX alerts_open ON alerts (kind, subject) WHERE closed IS NULL;"

    "CREATE TABLE staleness ("
    "  id INTEGER PRIMARY KEY, incident INTEGER NOT NULL REFERENCES incidents ON DELETE CASCADE,"
    "  time INTEGER NOT NULL, gate TEXT NOT NULL, measure_json TEXT NOT NULL);"
    "CREATE INDEX staleness_incident ON staleness (incident);"

    "CREATE TABLE events ("
    "  id INTEGER PRIMARY KEY, incident INTEGER NOT NULL REFERENCES incidents ON DELETE CASCADE,"
    "  time INTEGER NOT NULL, text TEXT NOT NULL);"
    "CREATE INDEX events_incident ON events (incident);"

    /* darn's comment on a pull or issue, as store/records/outbox.h explains. 'incident' is the newest there. 'facts',
     * 'body' and 'status' are what was posted. The comment has shown 'offer' since 'offered' by the forge's clock, or
     * with 'offered_first' from its start. 'command' is the id of the last that a writer gave. 'rests' ends a rate
     * limit. */
    "CREATE TABLE outbox ("
    "  id INTEGER PRIMARY KEY AUTOINCREMENT, project TEXT NOT NULL, thread TEXT NOT NULL, number INTEGER NOT NULL,"
    "  incident INTEGER REFERENCES incidents ON DELETE CASCADE, changes INTEGER NOT NULL DEFAULT 1,"
    "  comment INTEGER, url TEXT, facts_json TEXT, body TEXT, status TEXT, offer TEXT, offered INTEGER,"
    "  offered_first INTEGER, command INTEGER NOT NULL DEFAULT 0, asked INTEGER NOT NULL DEFAULT 0, notice_json TEXT,"
    "  tries INTEGER NOT NULL DEFAULT 0, due INTEGER NOT NULL DEFAULT 0, rests INTEGER NOT NULL DEFAULT 0, error TEXT,"
    "  UNIQUE (project, thread, number));"
    "CREATE INDEX outbox_changed ON outbox (project, due) WHERE changes > 0;"
    "CREATE INDEX outbox_incident ON outbox (incident);"
    "CREATE INDEX incidents_group ON incidents (\"group\") WHERE \"group\" IS NOT NULL;"
    /* Inserting an incident's id here marks its comment, and those of its group, as changed. */
    "CREATE VIEW outbox_touch (incident) AS SELECT 0;"
    "CREATE TRIGGER outbox_touched INSTEAD OF INSERT ON outbox_touch BEGIN"
    "  INSERT INTO outbox (project, thread, number, incident)"
    "  SELECT project, iif(pull_number, 'pull', 'issue'), coalesce(pull_number, issue_number), id FROM incidents"
    "  WHERE (id = new.incident OR \"group\" = new.incident) AND coalesce(pull_number, issue_number)"
    "  ON CONFLICT DO UPDATE SET changes = changes + 1, incident = max(coalesce(incident, 0), excluded.incident),"
    "  notice_json = iif(excluded.incident > coalesce(incident, 0), NULL, notice_json); END;"
    "CREATE TRIGGER outbox_on_change AFTER UPDATE ON incidents BEGIN INSERT INTO outbox_touch VALUES (new.id); END;"
    "CREATE TRIGGER outbox_on_note AFTER INSERT ON events BEGIN INSERT INTO outbox_touch VALUES (new.incident); END;"
    "CREATE TRIGGER outbox_on_measure AFTER INSERT ON staleness"
    "  BEGIN INSERT INTO outbox_touch VALUES (new.incident); END;"
    /* Alertmanager's alerts that were heard of, so that each acts once. */
    "CREATE TABLE firings ("
    "  project TEXT NOT NULL, key TEXT NOT NULL, time INTEGER NOT NULL, repeats INTEGER NOT NULL DEFAULT 0,"
    "  PRIMARY KEY (project, key));"
    "CREATE INDEX firings_time ON firings (time);"

    /* The figures of store/records/metrics.c; 'a' and 'b' are labels. A row inserted into 'tally' is added to its
       sum. */
    "CREATE TABLE tallies ("
    "  name TEXT NOT NULL, project TEXT NOT NULL, a TEXT NOT NULL, b TEXT NOT NULL, value INTEGER NOT NULL,"
    "  PRIMARY KEY (name, project, a, b)) WITHOUT ROWID;"
    "CREATE VIEW tally AS SELECT * FROM tallies;"
    "CREATE TRIGGER tally_added INSTEAD OF INSERT ON tally BEGIN"
    "  INSERT INTO tallies VALUES (new.name, coalesce(new.project, ''), new.a, new.b, new.value)"
    "  ON CONFLICT DO UPDATE SET value = value + excluded.value; END;"
    "CREATE TRIGGER tally_opened AFTER INSERT ON incidents BEGIN INSERT INTO tally VALUES"
    "  ('incidents', new.project, new.state, '', 1), ('incidents_opened_total', new.project, '', '', 1); END;"
    "CREATE TRIGGER tally_moved AFTER UPDATE OF state ON incidents WHEN old.state <> new.state BEGIN"
    "  INSERT INTO tally VALUES ('incidents', new.project, old.state, '', -1),"
    "  ('incidents', new.project, new.state, '', 1);"
    "  INSERT INTO tally SELECT 'incidents_ended_total', new.project, new.state, '', 1 WHERE NOT new." SQL_IS_OPEN
    "; END;"
    "CREATE TRIGGER tally_expired AFTER DELETE ON incidents BEGIN"
    "  INSERT INTO tally VALUES ('incidents', old.project, old.state, '', -1); END;"
    "CREATE TRIGGER tally_usage AFTER UPDATE OF usage_json ON incidents BEGIN"
    "  INSERT INTO tally VALUES ('sandbox_cpu_seconds_total', new.project, '', '', max(0, CAST(1e6 *"
    "  (coalesce(new.usage_json ->> 'cpu_seconds', 0) - coalesce(old.usage_json ->> 'cpu_seconds', 0)) AS INT))); END;"
    "CREATE TRIGGER tally_candidate AFTER INSERT ON candidates BEGIN INSERT INTO tally"
    "  SELECT 'candidates_total', project, new.maker, new.verdict, 1 FROM incidents WHERE id = new.incident; END;"
    "CREATE TRIGGER tally_step AFTER UPDATE OF state ON steps WHEN old.state <> new.state"
    "  AND (new.state IN ('failed', 'undone', 'stuck') OR (old.state, new.state) = ('applying', 'passed')) BEGIN"
    "  INSERT INTO tally SELECT 'steps_total', project, new.stage, new.state, 1 FROM incidents"
    "  WHERE id = new.incident; END;"
    "CREATE TRIGGER tally_charge AFTER INSERT ON charges BEGIN"
    "  INSERT INTO tally SELECT 'model_tokens_total', project, new.model, '', new.tokens FROM incidents"
    "  WHERE id = new.incident;"
    "  INSERT INTO tally SELECT 'model_cost_total', project, new.model, '', new.micros FROM incidents"
    "  WHERE id = new.incident; END;"

    /* store/records/notifications.h explains these. A headline's 'subject' is the id of its incident or alert. */
    "CREATE TABLE headlines ("
    "  id INTEGER PRIMARY KEY, time INTEGER NOT NULL, event TEXT NOT NULL, subject INTEGER NOT NULL, stage TEXT,"
    "  reason TEXT);"
    "CREATE TRIGGER headline_incident AFTER UPDATE OF state, reason ON incidents"
    "  WHEN (old.state <> new.state AND NOT new." SQL_IS_OPEN ")"
    "  OR (new.state = 'waiting' AND (old.state, old.reason) <> (new.state, new.reason)) BEGIN"
    "  INSERT INTO headlines SELECT NULL, new.updated, new.state, new.id, nullif(new.stage, ''), new.reason"
    "  FROM channels LIMIT 1; END;"
    "CREATE TRIGGER headline_alert AFTER INSERT ON alerts BEGIN"
    "  INSERT INTO headlines SELECT NULL, new.time, 'alert', new.id, NULL, NULL FROM channels LIMIT 1; END;"
    "CREATE TABLE channels ("
    "  name TEXT PRIMARY KEY, reported INTEGER, rests INTEGER NOT NULL DEFAULT 0, sent INTEGER, error TEXT);"
    "CREATE TABLE notifications ("
    "  id INTEGER PRIMARY KEY AUTOINCREMENT, channel TEXT NOT NULL REFERENCES channels ON DELETE CASCADE,"
    "  time INTEGER NOT NULL, event TEXT NOT NULL, key TEXT, tries INTEGER NOT NULL DEFAULT 0,"
    "  due INTEGER NOT NULL DEFAULT 0, result TEXT, error TEXT, message_json TEXT, UNIQUE (channel, key));"
    "CREATE INDEX notifications_result ON notifications (channel, result);"
    "CREATE TRIGGER tally_notification AFTER UPDATE OF result ON notifications"
    "  WHEN old.result IS NULL AND new.result IS NOT NULL BEGIN"
    "  INSERT INTO tally VALUES ('notifications_total', '', new.channel, new.result, 1); END;"

    /* store/records/credentials.h. A session belongs to a token or to a local peer. */
    "CREATE TABLE tokens ("
    "  id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, hash TEXT NOT NULL UNIQUE, roles_json TEXT NOT NULL,"
    "  creator TEXT NOT NULL, created INTEGER NOT NULL, expires INTEGER, used INTEGER);"
    "CREATE TABLE sessions ("
    "  id INTEGER PRIMARY KEY, hash TEXT NOT NULL UNIQUE, is_link INTEGER NOT NULL,"
    "  token INTEGER REFERENCES tokens ON DELETE CASCADE, peer_json TEXT, expires INTEGER NOT NULL);"

    /* store/records/audit.h. The project '' is none. REPLACE fires no trigger on DELETE, hence the one on INSERT. */
    "CREATE TABLE audit ("
    "  id INTEGER PRIMARY KEY, time INTEGER NOT NULL, actor TEXT NOT NULL, via TEXT NOT NULL, action TEXT NOT NULL,"
    "  project TEXT NOT NULL, incident INTEGER, stage TEXT, digest TEXT, detail TEXT NOT NULL);"
    "CREATE INDEX audit_project ON audit (project, id);"
    "CREATE INDEX audit_incident ON audit (incident, id);"
    "CREATE TRIGGER audit_update BEFORE UPDATE ON audit" REFUSE_CHANGE
    "CREATE TRIGGER audit_delete BEFORE DELETE ON audit" REFUSE_CHANGE
    "CREATE TRIGGER audit_replace BEFORE INSERT ON audit WHEN NEW.id IN (SELECT id FROM audit)" REFUSE_CHANGE
    "CREATE TRIGGER audit_step AFTER UPDATE OF state ON steps WHEN old.state <> new.state"
    "  AND (new.state IN ('failed', 'undone', 'stuck') OR (old.state, new.state) = ('applying', 'passed')) BEGIN"
    "  INSERT INTO audit SELECT NULL, CAST((julianday() - julianday('1970-01-01')) * 86400e6 AS INT), 'darn', 'darn',"
    "  CASE new.state WHEN 'passed' THEN 'promote' WHEN 'failed' THEN 'gate-failed' WHEN 'undone' THEN 'undo'"
    "   ELSE 'undo-failed' END, project, id, new.stage, new.digest,"
    "  new.target || CASE new.state WHEN 'undone' THEN '' WHEN 'passed' THEN coalesce((SELECT ': approved by ' ||"
    "   person FROM approvals WHERE (incident, stage, digest) = (new.incident, new.stage, new.digest)), ': unattended')"
    "   ELSE ': ' || new.reason END FROM incidents WHERE id = new.incident; END;"

    /* Trees that darn wrote or restored in a checkout: a file event for one is darn's own echo. */
    "CREATE TABLE own_trees ("
    "  tree TEXT NOT NULL, incident INTEGER NOT NULL REFERENCES incidents ON DELETE CASCADE,"
    "  PRIMARY KEY (tree, incident));"
    "CREATE INDEX own_trees_incident ON own_trees (incident);",

    /* store/db.c explains the lineage, and store/backup/restored.h the doubts. */
    "CREATE TABLE lineage (stamp TEXT NOT NULL, filed INTEGER NOT NULL);"
    "INSERT INTO lineage VALUES (" SQL_NEW_STAMP ", 0);"
    "ALTER TABLE incidents ADD COLUMN doubt TEXT;"
    "ALTER TABLE steps ADD COLUMN doubt TEXT;"
    "ALTER TABLE candidates ADD COLUMN makers_json TEXT;"
    /* The broken tree of a promoted incident is no echo: when it comes back, someone has overwritten the fix. */
    "DELETE FROM own_trees WHERE (tree, incident) IN (SELECT identity, id FROM incidents WHERE state = 'promoted');",

    /* A patch that lost some of its hunks may lack what no test covers. */
    "ALTER TABLE candidates ADD COLUMN flag_reasons_json TEXT;"
    "UPDATE candidates SET flags_json = json_insert(flags_json, '$[#]', 'guess'), flag_reasons_json = json_array("
    "  json_object('flag', 'guess', 'file', NULL, 'reason', 'an earlier version of darn left out parts of this patch'))"
    "  WHERE json_array_length(dropped_hunks_json) > 0;",
};

const size_t schema_migration_count = COUNT_OF(schema_migrations);
