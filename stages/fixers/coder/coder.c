/* Other people's coding agents, as config/fixers/coders.json describes them. The program runs in the fork with every
 * permission that it can have there, and reaches its model through a route that only this fork's gateway has. */
#include <inttypes.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "gateway/gateway.h"
#include "gateway/proxy/meter.h"
#include "git/remote/mirror.h"
#include "stages/common/glob.h"
#include "stages/common/presets.h"
#include "stages/fixers/agent/transcript.h"
#include "stages/fixers/budget.h"
#include "stages/fixers/prompt.h"
#include "stages/guard/proposal.h"
#include "stages/prepare/fork.h"
#include "stages/prepare/workspace.h"

/* Coding agents obey files such as AGENTS.md. Those come from the default branch, and never from the ref under repair.
 */

#define NAMES "CLAUDE.md CLAUDE.*.md AGENTS.md AGENTS.*.md .claude .codex .agents .mcp.json"
enum { FILE_LIMIT = 500, LINK_LIMIT = 8 };

/* git is told to look away from the files on standard input: a diff would show the ref's, and a checkout restore them.
 */
static const char remove_script[] = "git update-index -z --skip-worktree --stdin\n"
                                    "set -f; set -- -false\n"
                                    "for name in " NAMES "; do set -- \"$@\" -o -iname \"$name\"; done\n"
                                    "exec find . -path ./.git -prune -o \\( \"$@\" \\) -prune -exec rm -rf {} +";

static void instructions_select(const Strings *files, Strings *out) {
    FOR_EACH_STRING (path, files)
        if (glob_match_words(NAMES, path))
            strings_add(out, path);
}

static int instructions_remove(Fork *fork, const Strings *tracked, Error *err) {
    SCOPED(fork_run_release) ForkRun run = {0};
    SCOPED(buffer_release) Buffer input = {0};

    strings_pack(tracked, &input);
    int r = fork_run(fork, &(ForkCommand){.script = remove_script, .input = &input, .at_top = true, .offline = true},
                     &run, err);
    if (r < 0 || fork_run_passed(&run))
        return r;
    SCOPED(memory_release) char *how = fork_run_describe(fork, &run);
    return error_set(err, -EIO, "removing them %s", how);
}

/* Where a link at 'path' leads, or NULL if that is outside the repository. The caller frees it. */
static char *link_target(const char *path, const char *target) {
    SCOPED(memory_release) char *folder = path_parent(path);
    SCOPED(memory_release) char *joined = xformat("%s/%s", folder, target);
    SCOPED(strings_release) Strings parts = {0}, kept = {0};

    strings_split(&parts, joined, strlen(joined), '/');
    FOR_EACH_STRING (part, &parts) {
        bool up = text_equal(part, "..");
        if (up && kept.count == 0)
            return NULL;
        if (up) {
            kept.count--;
            free(MOVE(kept.items[kept.count]));
        } else if (!text_equal(part, ".")) {
            strings_add(&kept, part);
        }
    }
    return *target == '/' || kept.count == 0 ? NULL : strings_join(&kept, "/");
}

/* In the fork, a link would lead to the ref's content. What is no file in the end is absent. */
static int trusted_read(Repo *repo, const ObjectId *commit, const char *path, Entry *ret_file, Error *err) {
    SCOPED(memory_release) char *at = xstrdup(path);

    for (size_t links = 0; at && links < LINK_LIMIT; links++) {
        SCOPED(memory_release) char *current = MOVE(at);
        int r = repo_read(repo, commit, current, MIB, ret_file, err);
        if (r < 0 || S_ISREG(ret_file->mode))
            return r;
        at = ret_file->mode == ENTRY_LINK ? link_target(current, buffer_text(&ret_file->content)) : NULL;
        entry_release(ret_file);
    }
    return 0;
}

/* Whether the folder that the file instructs on is among the ref's. Making it could replace a file of the same name. */
static bool place_exists(const Strings *files, const char *path) {
    SCOPED(memory_release) char *folder = xstrdup(path);

    while (glob_match_words(NAMES, folder)) {
        char *slash = strrchr(folder, '/');
        if (!slash)
            return true;
        *slash = '\0';
    }
    FOR_EACH_STRING (file, files)
        if (text_after(file, folder) && file[strlen(folder)] == '/')
            return true;
    return false;
}

/* Writes the files of 'trusted' or, with NULL, of the fork's own commit as they are. */
static int instructions_replace(Fork *fork, const ObjectId *trusted, Error *err) {
    const ObjectId *own = &fork->workspace->spec.commit;
    SCOPED(strings_release) Strings files = {0}, tracked = {0}, trusted_files = {0}, wanted = {0};
    SCOPED(sandbox_upload_release) SandboxUpload *upload = NULL;

    int r = repo_changes(fork->repo, NULL, own, &files, err);
    if (r >= 0 && trusted)
        r = repo_changes(fork->repo, NULL, trusted, &trusted_files, err);
    instructions_select(&files, &tracked);
    instructions_select(trusted ? &trusted_files : &files, &wanted);
    if (r >= 0 && (wanted.count > FILE_LIMIT || tracked.count > FILE_LIMIT))
        r = error_set(err, -E2BIG, "there are more than %d", FILE_LIMIT);
    if (r >= 0)
        r = instructions_remove(fork, &tracked, err);
    if (r >= 0)
        r = sandbox_upload_begin(fork->client, fork->name.text, &upload, err);
    for (size_t i = 0; r >= 0 && i < wanted.count; i++) {
        const char *path = wanted.items[i];
        SCOPED(entry_release) Entry file = {0};

        if (!trusted)
            r = repo_read(fork->repo, own, path, 32 * MIB, &file, err);
        else if (place_exists(&files, path))
            r = trusted_read(fork->repo, trusted, path, &file, err);
        if (r >= 0 && file.mode != ENTRY_ABSENT && file.mode != ENTRY_OTHER)
            r = sandbox_upload_entry(upload, path, file.mode, buffer_text(&file.content), file.content.size, err);
    }
    return r < 0 ? r : sandbox_upload_finish(upload, err);
}

/* Removes every such file in the fork's project, and writes the default branch's: at most 500, of 1 MiB each. A link
 * among them is followed on that branch. `darn fix` has no default branch, and takes the person's own tracked files. */
static int instructions_swap(Fork *fork, Error *err) {
    const WorkspaceSpec *spec = &fork->workspace->spec;
    const char *branch = project_is_configured(spec->project) ? spec->project->ref : NULL;
    ObjectId trusted = spec->commit;

    int r = branch ? mirror_tip(fork->repo, branch, &trusted, err) : 0;
    if (r >= 0)
        r = instructions_replace(fork, &trusted, err);
    return r < 0 ? error_add(err, r, "cannot put the default branch's instruction files in place") : 0;
}

#define ROUTE "darn-model"
#define EVENTS "/tmp/.darn-coder.jsonl"
#define EVENTS_LIMIT (16 * MIB)
#define SUMMARY_LIMIT (2 * KIB)

/* A coding agent's share of a model's budget. The program makes its own calls, so it is given all that is left, the
 * gateway holds it to that, and what the gateway counts is charged as it goes. */

/* Starts zeroed. */
typedef struct Allowance {
    const Model *model;
    Spend granted, charged;
    json_t *reading; /* The gateway's latest. */

    Gateway *gateway;
    pthread_t watcher;
    int stop;
} Allowance;

enum { WATCH_MSEC = 1000 };

/* Waits for the model's other fixers. Fails as budget_reserve() does. */
static int allowance_take(const Model *model, const RepairHistory *history, Allowance *ret_allowance, Error *err) {
    Spend least = spend_of(model, (Tokens){.output = model->max_tokens}, 1);

    /* Nothing is held while waiting, and another fixer may be quicker in between. */
    for (;;) {
        int r = budget_reserve(model, history, least, err);
        if (r < 0)
            return r;
        budget_settle(model, least, (Spend){0});
        Spend left = budget_left(model, history);
        if (left.micros > INT64_MAX / 2)
            left.micros = 0;
        if (left.turns > 0 && left.tokens >= least.tokens &&
            budget_reserve(model, history, left, IGNORE_ERROR("it tries again")) >= 0) {
            *ret_allowance = (Allowance){.model = model, .granted = left};
            return 0;
        }
    }
}

/* A route's "meter" for it, which the caller owns. */
static json_t *allowance_meter(const Allowance *allowance, const json_t *paths) {
    json_t *meter = json_pack("{s:O, s:O*}", "paths", paths, "price", allowance->model->price_json);

    json_set_int(meter, "turns", allowance->granted.turns);
    json_set_int(meter, "tokens", allowance->granted.tokens);
    if (allowance->granted.micros > 0)
        json_set_int(meter, "micros", allowance->granted.micros);
    return meter;
}

static Spend spend_above(Spend a, Spend b) {
    return (Spend){MAX(0, a.tokens - b.tokens), MAX(0, a.micros - b.micros), MAX(0, a.turns - b.turns)};
}

/* Raises what has been charged to 'total', and lowers the reservation by as much. */
static void charge(Allowance *allowance, Spend total) {
    Spend more = spend_above(total, allowance->charged), *charged = &allowance->charged;
    Spend held = spend_above(allowance->granted, *charged);

    *charged = spend_sum(*charged, more);
    budget_settle(allowance->model, spend_above(held, spend_above(allowance->granted, *charged)), more);
}

static void meter_charge(Allowance *allowance) {
    json_t *reading = NULL;

    if (gateway_meter(allowance->gateway, &reading, IGNORE_ERROR("the last reading stands")) < 0)
        return;
    json_decref(allowance->reading);
    allowance->reading = reading;
    Tokens tokens = {json_get_int(reading, "input"), json_get_int(reading, "output"),
                     json_get_int(reading, "cache_read"), json_get_int(reading, "cache_write")};
    charge(allowance, spend_of(allowance->model, tokens, json_get_int(reading, "turns")));
    if (json_get_text(reading, "refusal"))
        breaker_open(allowance->model, json_get_text(reading, "refusal"));
}

static void *watcher_run(void *userdata) {
    Allowance *allowance = userdata;

    while (TEMP_FAILURE_RETRY(poll(&(struct pollfd){allowance->stop, POLLIN, 0}, 1, WATCH_MSEC)) == 0)
        meter_charge(allowance);
    return NULL;
}

/* Charges each second from now on, so that a job that is killed has paid. The gateway must last until the end. */
static int allowance_watch(Allowance *allowance, Gateway *gateway, Error *err) {
    allowance->gateway = gateway;
    allowance->stop = eventfd(0, EFD_CLOEXEC);
    int r = allowance->stop < 0 ? -errno : -pthread_create(&allowance->watcher, NULL, watcher_run, allowance);
    if (r >= 0)
        return 0;
    allowance->gateway = NULL;
    fd_release(&allowance->stop);
    return error_add(err, r, "cannot watch the spending");
}

/* Stops watching and charges the rest. The program's own account counts where it is higher than the gateway's, up to
 * what was granted. Opens the breaker if the provider turned the account down. */
static void allowance_end(Allowance *allowance, Tokens claimed) {
    if (!allowance->gateway)
        return;
    (void) eventfd_write(allowance->stop, 1);
    pthread_join(allowance->watcher, NULL);
    fd_release(&allowance->stop);
    meter_charge(allowance);
    allowance->gateway = NULL;

    Spend own = spend_of(allowance->model, claimed, 0);
    charge(allowance, spend_above(own, spend_above(own, allowance->granted)));
}

/* Gives back what was not spent. */
static void allowance_release(Allowance *allowance) {
    allowance_end(allowance, (Tokens){0});
    if (allowance->model)
        budget_settle(allowance->model, spend_above(allowance->granted, allowance->charged), (Spend){0});
    json_release(&allowance->reading);
    allowance->model = NULL;
}

/* `setup` could have left settings in the home, so the program gets a new folder for them. */
static const char script[] = "DARN_SETTINGS=$(mktemp -d \"$HOME/.darn-coder.XXXXXX\") && export DARN_SETTINGS &&\n"
                             "exec /bin/sh -c \"$1\" >" EVENTS;

typedef struct Coding {
    Attempt *attempt;
    const json_t *preset;
    Model model;
    Allowance allowance;
    Transcript transcript; /* The gateway has masked the key in all that comes from the fork. */
    ForkRun run;

    /* What the program says, which is not believed. */
    Tokens claimed;
    Buffer summary, failure;
} Coding;

static void coding_release(Coding *work) {
    allowance_release(&work->allowance);
    transcript_release(&work->transcript);
    fork_run_release(&work->run);
    buffer_release(&work->summary);
    buffer_release(&work->failure);
}

static const char *program_of(const Coding *work) {
    return json_get_label(work->preset, "program");
}

static int program_require(Coding *work, Error *err) {
    SCOPED(fork_run_release) ForkRun run = {0};
    ForkCommand command = {
        .script = "command -v \"$1\"", .arguments = (const char *[]){program_of(work), NULL}, .offline = true};

    int r = fork_run(work->attempt->fork, &command, &run, err);
    if (r < 0 || fork_run_passed(&run))
        return r;
    return error_set(err, -ENOENT, "'%s' is not installed where a sandbox can see it; run: npm install -g %s",
                     program_of(work), json_get_label(work->preset, "package"));
}

/* Starts the fork's gateway with the model's route before the project's own. */
static int route_open(Coding *work, Error *err) {
    Fork *fork = work->attempt->fork;
    const json_t *own = fork->routes;
    SCOPED(fork_run_release) ForkRun run = {0};
    SCOPED(json_release)
    json_t *routes = json_pack("[{s:s, s:s, s:s*, s:s, s:o}]", "name", ROUTE, "url", work->model.url, "secret_file",
                               work->model.key_file, "header", json_get_label(work->preset, "header"), "meter",
                               allowance_meter(&work->allowance, json_object_get(work->preset, "paths")));

    json_array_extend(routes, (json_t *) own);
    fork->routes = routes;
    int r = fork_run(fork, &(ForkCommand){.script = ":"}, &run, err);
    fork->routes = own;
    return r < 0 ? r : allowance_watch(&work->allowance, fork->gateway, err);
}

static int program_run(Coding *work, const char *prompt, Error *err) {
    Attempt *attempt = work->attempt;
    SCOPED(buffer_release) Buffer input = {0};
    SCOPED(memory_release) char *retries = xformat("%" PRId64, work->model.retries);
    SCOPED(memory_release) char *max_tokens = xformat("%" PRId64, work->model.max_tokens);
    SCOPED(json_release)
    json_t *env = json_pack("{s:s, s:s, s:s, s:s, s:o}", "DARN_MODEL_URL", GATEWAY_URL "/" ROUTE, "DARN_MODEL",
                            work->model.model, "DARN_RETRIES", retries, "DARN_MAX_TOKENS", max_tokens, "DARN_TOP",
                            json_text(attempt->fork->workspace->root));

    SCOPED(memory_release) char *run = preset_script(work->preset, "run");
    buffer_puts(&input, prompt);
    ForkCommand command = {.script = script,
                           .arguments = (const char *[]){run, NULL},
                           .env = env,
                           .input = &input,
                           .part = attempt->part,
                           .services = SERVICES_WANTED};
    return fork_run(attempt->fork, &command, &work->run, err);
}

/* The value at the rule's "at", if the event has all of its "when". */
static const json_t *event_pick(const json_t *event, const json_t *rule) {
    FOR_EACH_PAIR (key, value, json_object_get(rule, "when"))
        if (!json_equal(json_object_get(event, key), value))
            return NULL;
    FOR_EACH_ITEM (step, json_object_get(rule, "at"))
        event = json_object_get(event, json_string_value(step));
    return event;
}

static void words_keep(const json_t *words, Buffer *out) {
    if (!json_is_string(words))
        return;
    buffer_release(out);
    prompt_append_bounded(out, json_string_value(words), json_string_length(words), SUMMARY_LIMIT);
}

static void event_read(Coding *work, const char *line, size_t size) {
    json_t *event = json_loadb(line, size, 0, NULL);
    const json_t *usage = event_pick(event, json_object_get(work->preset, "usage"));

    if (usage) {
        TokenCounts counts = token_counts_read(usage);
        work->claimed = (Tokens){counts.of[TOKENS_INPUT], counts.of[TOKENS_OUTPUT], counts.of[TOKENS_CACHE_READ],
                                 counts.of[TOKENS_CACHE_WRITE]};
    }
    words_keep(event_pick(event, json_object_get(work->preset, "summary")), &work->summary);
    words_keep(event_pick(event, json_object_get(work->preset, "failure")), &work->failure);
    transcript_add(&work->transcript, "event", json_pack("{s:o}", "event", event ?: json_textn(line, size)));
}

/* Why it stopped short, or NULL if it did not. The caller frees it. */
static char *trouble_describe(const Coding *work) {
    const json_t *reading = work->allowance.reading;
    const char *name = work->model.name;

    if (json_get_text(reading, "refusal"))
        return xformat("the breaker of the model '%s' is open: %s", name, json_get_label(reading, "refusal"));
    if (json_get_text(reading, "exhausted"))
        return xformat("the model '%s' has reached its budget in %s", name, json_get_label(reading, "exhausted"));
    if (work->failure.size > 0) {
        SCOPED(memory_release) char *line = text_last_line(work->failure.data, work->failure.size);
        return xformat("%s failed: %s", program_of(work), line);
    }
    if (fork_run_passed(&work->run))
        return NULL;
    SCOPED(memory_release) char *how = fork_run_describe(work->attempt->fork, &work->run);
    return xformat("%s %s", program_of(work), how);
}

/* What it changed before it stopped may be a fix all the same, unless a limit of the sandbox cut it off. */
static int coding_conclude(Coding *work, Error *err) {
    Attempt *attempt = work->attempt;
    const json_t *reading = work->allowance.reading;
    bool withheld = json_get_text(reading, "refusal") || json_get_text(reading, "exhausted");
    SCOPED(memory_release) char *trouble = trouble_describe(work);
    SCOPED(proposal_release) Proposal proposal = {0};

    spend_describe(&work->model, work->allowance.charged, attempt->details);
    json_set_text(attempt->details, "summary", buffer_text(&work->summary));
    json_set_text(attempt->details, "stopped", trouble ?: "it was done");
    json_set_text(attempt->details, "transcript", work->transcript.path);
    if (withheld)
        json_set_text(attempt->details, "withheld", trouble);
    transcript_add(&work->transcript, "end", json_incref(attempt->details));

    if (work->run.result.end != SANDBOX_EXITED) {
        verification_set(&attempt->end, verdict_of_end(work->run.result.end), "%s", trouble);
        return 0;
    }
    /* They become those of the fork's own commit again, whatever was done to them meanwhile. */
    int r = instructions_replace(attempt->fork, NULL, err);
    if (r < 0)
        return error_add(err, r, "cannot put the instruction files back");
    if (trouble)
        r = proposal_collect(attempt->fork, &attempt->failure->evidence.written, &proposal, err);
    if (r >= 0 && trouble && proposal.patch.count == 0)
        verification_set(&attempt->end, withheld ? VERDICT_CANCELLED : VERDICT_ERROR, "%s", trouble);
    return r;
}

static int coding_run(Coding *work, const char *prompt, Error *err) {
    Attempt *attempt = work->attempt;

    int r = instructions_swap(attempt->fork, err);
    if (r >= 0)
        r = route_open(work, err);
    if (r < 0)
        return r;
    transcript_open(&work->transcript, attempt->history->transcripts, json_get_label(attempt->options, "name"));
    transcript_add(&work->transcript, "prompt", json_pack("{s:o}", "text", json_text(prompt)));
    r = program_run(work, prompt, err);
    SCOPED(buffer_release) Buffer events = {0};
    if (r >= 0)
        r = fork_output(attempt->fork, "cat " EVENTS, EVENTS_LIMIT, &events, err);
    for (size_t at = 0, size; at < events.size; at += size + 1)
        if ((size = strcspn(events.data + at, "\n")) > 0)
            event_read(work, events.data + at, size);
    allowance_end(&work->allowance, work->claimed);
    gateway_release(&attempt->fork->gateway);
    return r < 0 ? r : coding_conclude(work, err);
}

static int coder_run(Attempt *attempt, Error *err) {
    const char *kind = json_get_label(attempt->options, "use");
    SCOPED(coding_release)
    Coding work = {.attempt = attempt, .preset = preset_named(PRESET_CODER, kind), .transcript.fd = -1};
    const json_t *model = NULL;
    Error withheld = {0};

    int r = model_find(attempt->fork->workspace->spec.project->models, attempt->options, &model, err);
    if (r < 0)
        return r;
    work.model = model_read(model);
    if (!text_equal(model_api_names[work.model.api], json_get_text(work.preset, "api")))
        return error_set(err, -EINVAL, "%s needs a model with 'api: %s', which '%s' is not", kind,
                         json_get_label(work.preset, "api"), work.model.name);
    r = program_require(&work, err);
    if (r < 0)
        return r;
    if (allowance_take(&work.model, attempt->history, &work.allowance, &withheld) < 0) {
        json_set_text(attempt->details, "withheld", withheld.message);
        verification_set(&attempt->end, VERDICT_CANCELLED, "%s", withheld.message);
        return 0;
    }
    SCOPED(memory_release) char *prompt = prompt_build(attempt);
    return coding_run(&work, prompt, err);
}

static const Option options[] = {{.key = "model", .type = OPTION_NAME}, {0}};

const Fixer fixer_claude_code = {.kind = {"claude-code", options}, .run = coder_run, .paid = true};
const Fixer fixer_codex = {.kind = {"codex", options}, .run = coder_run, .paid = true};
