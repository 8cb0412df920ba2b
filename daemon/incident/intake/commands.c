#include "incident/intake/commands.h"

#include <inttypes.h>
#include <strings.h>

#include "base/quantity.h"
#include "base/text.h"
#include "incident/lifecycle/actions.h"
#include "incident/output/outbox.h"
#include "store/intake/pulls.h"
#include "store/records/audit.h"

#define OLDEST_COMMAND (7 * USEC_PER_DAY)
/* How far the forge's clock may lag behind this host's. */
#define CLOCK_SLACK USEC_PER_MINUTE
/* Whoever writes the pull has a say in the patch, and could make two patches share fewer digits. */
#define SHORTEST_DIGEST 12

typedef struct Command {
    IncidentTxn txn;
    const InboxEvent *event;
    const EventFinding *finding;
    const char *word, *argument;
    uint64_t time;
    char *person;
    json_t *thread; /* Its row of the outbox, once the person is known to be a writer. */
} Command;

static void command_release(Command *command) {
    incident_release(&command->txn.incident);
    free(command->person);
    json_decref(command->thread);
}

/* Times may be whole seconds, so a tie proves nothing. Ids do, for a comment that had the patch from the start. */
static bool was_shown_before(const Command *command) {
    SCOPED(memory_release) char *offer = comment_offer(&command->txn);
    uint64_t offered = (uint64_t) json_get_int(command->thread, "offered");

    if (!offer || !text_equal(offer, json_get_text(command->thread, "offer")))
        return false;
    if (json_get_int(command->thread, "offered_first"))
        return command->event->comment.id > json_get_int(command->thread, "comment");
    return offered > 0 && command->time > offered;
}

/* A digest names no stage, so a repeated or late approval of one stage must not open the next. */
static bool may_be_for_earlier_stage(const Command *command) {
    return command->time < command_awaited_since(command->txn.db, command->txn.incident.id) &&
           !was_shown_before(command);
}

static int digest_check(const Command *command, const char *digest, Error *err) {
    size_t size = strlen(command->argument);

    if (size == 0)
        return was_shown_before(command)
                   ? 0
                   : error_set(err, -EPERM,
                               "this comment was not showing the whole of this patch when that was written; read it,"
                               " then write: /darn approve %.12s",
                               digest);
    if (size < SHORTEST_DIGEST || strspn(command->argument, "0123456789abcdefABCDEF") != size)
        return error_set(err, -EINVAL, "only %d or more digits of the digest may follow, as in: /darn approve %.12s",
                         SHORTEST_DIGEST, digest);
    if (strncasecmp(digest, command->argument, size) != 0)
        return error_set(err, -EPERM, "the patch is now %.12s, not %.64s; read it again", digest, command->argument);
    if (may_be_for_earlier_stage(command))
        return error_set(err, -EPERM,
                         "that was written before the patch waited for %s; to approve that too, write it again",
                         command->txn.incident.now.stage);
    return 0;
}

static int command_approve(Command *command, Error *err) {
    IncidentTxn *txn = &command->txn;
    SCOPED(stored_candidate_release) StoredCandidate candidate = candidate_current(txn->db, &txn->incident);
    const json_t *stage = comment_waiting_stage(txn);

    if (stage && !comment_governs(txn->project, stage))
        return error_set(err, -EPERM, "%s is a %s stage, which comments approve only if forge.comment_stages lists it",
                         json_get_label(stage, "name"), json_get_label(stage, "type"));
    int r = stage ? digest_check(command, candidate.digest ?: "", err) : 0;
    return r < 0 ? r : action_approve(txn, NULL, command->person, err);
}

static int command_reject(Command *command, Error *err) {
    SCOPED(json_release) json_t *request = json_pack("{s:s}", "reason", command->argument);

    if (comment_is_outranked(&command->txn, true))
        return error_set(err, -EPERM, "that would undo a stage that forge.comment_stages does not list");
    int r = action_reject(&command->txn, request, command->person, err);
    if (r >= 0)
        engine_cancel(command->txn.engine, command->txn.incident.id);
    return r;
}

static int command_retry(Command *command, Error *err) {
    const Pull *pull = &command->finding->pull;

    if (pull_has_ended(pull))
        return error_set(err, -EALREADY, "this is %s already", pull_state_names[pull->state]);
    if (pull->head_sha && !text_equal(pull->head_sha, command->txn.incident.sha) &&
        !incident_is_open(&command->txn.incident))
        return error_set(err, -EALREADY, "the branch has moved on from %.12s; if CI fails now, write: /darn fix",
                         command->txn.incident.sha);
    return action_retry(&command->txn, NULL, command->person, err);
}

static int command_fix(Command *command, Error *err) {
    return incident_is_open(&command->txn.incident) ? 0 : command_retry(command, err);
}

static int command_run(Command *command, const char *refusal, Error *err) {
    static const struct {
        const char *word;
        int (*run)(Command *command, Error *err);
    } words[] = {
        {"fix", command_fix}, {"approve", command_approve}, {"reject", command_reject}, {"retry", command_retry}};
    const Incident *incident = &command->txn.incident;

    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (!text_equal(words[i].word, command->word))
            continue;
        if (refusal)
            return error_set(err, -EALREADY, "%s", refusal);
        if (!incident->row)
            return error_set(err, -EALREADY, "darn is not working on this; to start it, write: /darn fix");
        if (words[i].run != command_fix && command->time && command->time + CLOCK_SLACK < incident->created)
            return error_set(err, -EALREADY, "that was written before incident %" PRId64 " began", incident->id);
        return words[i].run(command, err);
    }
    return error_set(err, -EINVAL, "the commands are fix, approve [DIGEST], reject [REASON] and retry");
}

/* These get no answer, or anyone could make darn write. */
static int command_check(Command *command, Error *err) {
    const InboxEvent *event = command->event;

    if (!command->finding->can_write)
        return error_set(err, -EPERM, "the forge does not confirm write permission");
    if (command->time && command->time + OLDEST_COMMAND < realtime_usec())
        return error_set(err, -ESTALE, "the comment is more than %s old", duration_text(OLDEST_COMMAND).text);
    command->thread = command_admit(command->txn.db, command->txn.project->name, event->pull ? "pull" : "issue",
                                    event->pull ?: event->issue, event->comment.id);
    return command->thread ? 0 : error_set(err, -ESTALE, "this command, or a later one, was handled already");
}

SignalReceipt command_apply(Engine *engine, const Project *project, const InboxEvent *event,
                            const EventFinding *finding, int64_t incident_id, const char *refusal) {
    const char *login = json_get_label(event->actor, "login");
    SCOPED(command_release)
    Command command = {.txn = {.engine = engine, .db = engine->db, .project = project},
                       .event = event,
                       .finding = finding,
                       .word = event->comment.command,
                       .argument = event->comment.argument,
                       .time = (uint64_t) event->time,
                       .person = xformat("%s:%s", project->forge.type, login)};
    Incident *incident = &command.txn.incident;
    bool found = incident_load(engine->db, incident_id, incident);
    IncidentProgress before = incident->now;
    Error outcome = {0};

    int r = command_check(&command, &outcome);
    if (r >= 0)
        r = command_run(&command, refusal, &outcome);
    SCOPED(json_release)
    json_t *notice = r < 0 ? json_pack("{s:s, s:s, s:o}", "login", login, "command", command.word, "text",
                                       json_text(outcome.message))
                           : NULL;
    if (command.thread)
        command_answer(engine->db, json_get_int(command.thread, "id"), notice);
    if (found && r < 0)
        incident_note(engine->db, incident, "refused `/darn %s` from %s: %s", command.word, command.person,
                      outcome.message);
    else if (found && text_equal(command.word, "fix"))
        incident_note(engine->db, incident, "%s asked for a fix", command.person);
    if (r >= 0) {
        (void) incident_save(engine->db, incident);
        audit_action(command.txn.db, &command.txn.incident, &before, command.person, "forge", command.word);
    }
    engine_wake(engine);
    return signal_receipt(r < 0 ? INTAKE_IGNORED : INTAKE_STORED, found ? incident->id : 0, outcome.message);
}
