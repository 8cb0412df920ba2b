/* A model with a few tools. The loop and the key stay in the job; only the tools' work happens in the sandbox. */
#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "stages/common/job_events.h"
#include "stages/common/paths.h"
#include "stages/fixers/agent/chat.h"
#include "stages/fixers/fixer.h"
#include "stages/fixers/prompt.h"
#include "stages/guard/proposal.h"
#include "stages/prepare/workspace.h"

/* What a model can do. It all happens in the attempt's sandboxes, and none of it on the host. */

/* Each of these appends a bounded account for the model, and returns 1 if it went well and 0 if not. Whatever the model
 * got wrong is such a result; only a failed sandbox is an error. */

#define OUTPUT_LIMIT (16 * KIB)
#define ARGUMENT_LIMIT (64 * KIB)
#define FILE_LIMIT (4 * MIB)
#define READ_LINES "200"

typedef struct Parameter {
    const char *name, *type, *description;
    bool optional;
} Parameter;

typedef struct AgentTool {
    const char *name, *description;
    Parameter parameters[4];
    int (*run)(Attempt *attempt, const json_t *arguments, Buffer *out, Error *err);
} AgentTool;

static int decline(Buffer *out, const char *why) {
    buffer_puts(out, why);
    return 0;
}

/* 'quiet' is said for a success with no output. */
static int shell_run(Attempt *attempt, const ForkCommand *command, const char *quiet, Buffer *out, Error *err) {
    SCOPED(fork_run_release) ForkRun run = {0};

    if (strlen(command->arguments[0]) > ARGUMENT_LIMIT)
        return decline(out, "That is longer than 64 KiB.");
    int r = fork_run(attempt->fork, command, &run, err);
    if (r < 0)
        return r;
    prompt_append_bounded(out, buffer_text(&run.log), run.log.size, OUTPUT_LIMIT);
    if (fork_run_passed(&run)) {
        buffer_puts(out, out->size == 0 ? quiet : "");
        return 1;
    }
    SCOPED(memory_release)
    char *how = run.result.end == SANDBOX_EXITED ? xformat("exited %d", run.result.status)
                                                 : fork_run_describe(attempt->fork, &run);
    buffer_printf(out, "[It %s.]", how);
    return 0;
}

static int command_run(Attempt *attempt, const json_t *arguments, Buffer *out, Error *err) {
    ForkCommand command = {
        .script = "exec /bin/sh -c \"$1\" </dev/null",
        .arguments = (const char *[]){json_get_label(arguments, "command"), NULL},
        .services = SERVICES_WANTED,
    };
    return shell_run(attempt, &command, "[It exited 0, with no output.]", out, err);
}

static int read_run(Attempt *attempt, const json_t *arguments, Buffer *out, Error *err) {
    int64_t given = json_get_int(arguments, "first_line");
    SCOPED(memory_release) char *first = xformat("%d", given > 0 && given < INT32_MAX / 2 ? (int) given : 1);
    ForkCommand command = {
        .script = "next=$(($2 + " READ_LINES ")); sed -n -e \"$next{s/.*/[It goes on at line $next.]/p;q;}\" "
                  "-e \"$2,\\$p\" <\"$1\"",
        .arguments = (const char *[]){json_get_label(arguments, "path"), first, NULL},
        .offline = true,
    };
    return shell_run(attempt, &command, "[There are no such lines.]", out, err);
}

static int file_write(Attempt *attempt, const char *path, const Buffer *content, Buffer *out, Error *err) {
    ForkCommand command = {
        .script = "mkdir -p -- \"$(dirname -- \"$1\")\" && cat >\"$1\"",
        .arguments = (const char *[]){path, NULL},
        .input = content,
        .offline = true,
    };
    return shell_run(attempt, &command, "Written.", out, err);
}

static int write_run(Attempt *attempt, const json_t *arguments, Buffer *out, Error *err) {
    SCOPED(buffer_release) Buffer content = {0};

    buffer_puts(&content, json_get_label(arguments, "content"));
    return file_write(attempt, json_get_label(arguments, "path"), &content, out, err);
}

static void lines_append(Buffer *out, const char *text, bool crlf) {
    for (const char *at = text; *at; at++) {
        if (crlf && *at == '\n' && (at == text || at[-1] != '\r'))
            buffer_puts(out, "\r");
        buffer_append(out, at, 1);
    }
}

/* Returns how often the old text occurs: 0, 1, or 2 for more. Fills 'out' only for 1. */
static int text_replace(const Buffer *content, const json_t *arguments, bool crlf, Buffer *out) {
    SCOPED(buffer_release) Buffer old = {0};
    const char *start = buffer_text(content), *end = start + content->size;

    lines_append(&old, json_get_label(arguments, "old"), crlf);
    const char *at = old.size > 0 ? memmem(start, content->size, old.data, old.size) : NULL;
    if (!at)
        return 0;
    if (memmem(at + 1, (size_t) (end - at - 1), old.data, old.size))
        return 2;
    buffer_append(out, start, (size_t) (at - start));
    lines_append(out, json_get_label(arguments, "new"), crlf);
    buffer_append(out, at + old.size, (size_t) (end - at) - old.size);
    return 1;
}

/* From the repository's top. The caller frees it. */
static char *path_from_top(const Workspace *workspace, const char *path) {
    const char *inside = *path == '/' ? path_below(path, workspace->root) : NULL;

    while (text_after(path, "./"))
        path += strlen("./");
    return inside ? xstrdup(inside) : *path == '/' ? xstrdup("") : path_within(workspace->prefix, path);
}

static int replace_run(Attempt *attempt, const json_t *arguments, Buffer *out, Error *err) {
    Fork *fork = attempt->fork;
    const char *given = json_get_label(arguments, "path");
    SCOPED(memory_release) char *path = path_from_top(fork->workspace, given);
    SCOPED(entry_release) Entry file = {0};
    SCOPED(buffer_release) Buffer changed = {0};

    if (!path_is_clean(path) ||
        sandbox_read(fork->client, fork->name.text, path, FILE_LIMIT, &file, IGNORE_ERROR("the model is told so")) <
            0 ||
        !S_ISREG(file.mode))
        return decline(out, "That is not a regular file of the project, of at most 4 MiB.");
    /* The model is shown no carriage returns, so it sends none. */
    bool crlf = memmem(buffer_text(&file.content), file.content.size, "\r\n", 2);
    int count = text_replace(&file.content, arguments, crlf, &changed);
    if (count == 0 && crlf)
        count = text_replace(&file.content, arguments, false, &changed);
    if (count != 1)
        return decline(out, count ? "The old text occurs more than once." : "The old text is not in the file.");
    return file_write(attempt, given, &changed, out, err);
}

/* Verifies the fork's changes in a fresh fork, as the judge will. */
static int check_run(Attempt *attempt, const json_t *arguments, Buffer *out, Error *err) {
    SCOPED(proposal_release) Proposal proposal = {0};
    const Trial *trial = NULL;
    (void) arguments;

    int r = proposal_collect(attempt->fork, &attempt->failure->evidence.written, &proposal, err);
    if (r < 0)
        return r;
    if (proposal.refusal) {
        buffer_printf(out, "The change cannot be accepted: %s.", proposal.refusal);
        return 0;
    }
    if (proposal.patch.count == 0)
        return decline(out, "The checks still fail: none of the project's own files has changed.");
    r = attempt_try(attempt, &proposal.patch, &trial, err);
    if (r < 0)
        return r;
    if (trial_passed(trial)) {
        buffer_puts(out, "The checks pass.");
        return 1;
    }
    buffer_printf(out, "The checks still fail: %s\n", trial->verification.reason);
    prompt_append_bounded(out, buffer_text(&trial->evidence.log), trial->evidence.log.size, OUTPUT_LIMIT);
    return 0;
}

#define PATH_PARAMETER                                                                                                 \
    { "path", "string", "Relative to the project's folder.", false }

static const AgentTool tools[] = {
    {"run",
     "Runs a command with /bin/sh in the project's folder, and gives the start and the end of its output.",
     {{"command", "string", "The command.", false}},
     command_run},
    {"read",
     "Gives up to " READ_LINES " lines of a file.",
     {PATH_PARAMETER, {"first_line", "integer", "Where to start; 1 by default.", true}},
     read_run},
    {"write",
     "Creates a file, or replaces all of it.",
     {PATH_PARAMETER, {"content", "string", "The whole text.", false}},
     write_run},
    {"replace",
     "Replaces one piece of text in a file.",
     {PATH_PARAMETER,
      {"old", "string", "The exact text, which must occur once.", false},
      {"new", "string", "What takes its place.", false}},
     replace_run},
    {"check", "Runs the project's checks on your changes, in a fresh copy.", {{0}}, check_run},
};

/* [{"name", "description", "parameters"}]. The caller owns it. */
static json_t *tools_describe(void) {
    json_t *list = json_array();

    for (const AgentTool *tool = tools; tool < tools + COUNT_OF(tools); tool++) {
        json_t *properties = json_object(), *required = json_array();
        for (const Parameter *each = tool->parameters; each->name; each++) {
            json_object_set_new(properties, each->name,
                                json_pack("{s:s, s:s}", "type", each->type, "description", each->description));
            if (!each->optional)
                json_array_append_new(required, json_text(each->name));
        }
        json_array_append_new(list, json_pack("{s:s, s:s, s:{s:s, s:o, s:o}}", "name", tool->name, "description",
                                              tool->description, "parameters", "type", "object", "properties",
                                              properties, "required", required));
    }
    return list;
}

/* 'call' is one of a Completion's. */
static int tool_call(Attempt *attempt, const json_t *call, Buffer *out, Error *err) {
    const json_t *arguments = json_object_get(call, "arguments");

    for (const AgentTool *tool = tools; tool < tools + COUNT_OF(tools); tool++) {
        if (!text_equal(tool->name, json_get_text(call, "name")))
            continue;
        if (!arguments)
            return decline(out, "Not run: the arguments are not a valid JSON object.");
        for (const Parameter *each = tool->parameters; each->name; each++)
            if (!each->optional && !json_get_text(arguments, each->name)) {
                buffer_printf(out, "Not run: '%s' must be given, as a string.", each->name);
                return 0;
            }
        return tool->run(attempt, arguments, out, err);
    }
    return decline(out, "There is no such tool.");
}

#define LOGGED_LIMIT (2 * KIB)
#define SUMMARY_LIMIT KIB

typedef struct Strategy {
    const char *name, *advice;
} Strategy;

static const Strategy strategies[] = {
    {"direct", "Start at the line that the failure names, and make the most direct fix."},
    {"culprit", "Start from the latest change: work out what it was meant to do, and finish what it left undone."},
    {"experiment", "Reproduce the failure in the smallest way that you can, and test your theory before you edit."},
    {"specification", "Read the failing test and the documentation first, and make the code do what they describe."},
    {"environment", "Suspect what surrounds the code first: dependencies, tool versions, settings, generated files."},
    {"callers", "Trace the failing value back through its callers, and fix it where it first goes wrong."},
    {"precedent", "Find how the project handles similar cases, in its code and its git history, and follow that."},
    {"alternative", "Think of three possible causes, and rule out the less obvious ones before the obvious one."},
};

typedef struct Agent {
    Attempt *attempt;
    Chat *chat;
    bool told; /* That the checks still fail; and it has called no tool since. */
} Agent;

static void agent_log(const Agent *agent, const char *label, const char *text) {
    SCOPED(buffer_release) Buffer lines = {0};

    if (text_empty(text))
        return;
    buffer_puts(&lines, label);
    prompt_append_bounded(&lines, text, strlen(text), LOGGED_LIMIT);
    buffer_puts(&lines, text_ends_with(lines.data, "\n") ? "" : "\n");
    job_log(agent->attempt->part, lines.data, lines.size);
}

static int calls_answer(Agent *agent, const Completion *reply, Error *err) {
    SCOPED(json_release) json_t *results = json_array();

    FOR_EACH_ITEM (call, reply->calls) {
        const json_t *arguments = json_object_get(call, "arguments");
        SCOPED(buffer_release) Buffer text = {0};
        SCOPED(memory_release)
        char *shown = xformat("%s %s", json_get_label(call, "name"),
                              json_get_text(arguments, "command") ?: json_get_label(arguments, "path"));
        int r = 0;

        agent_log(agent, "> ", shown);
        if (reply->truncated)
            buffer_puts(&text, "Not run: your reply was cut off at the limit on output. Take smaller steps.");
        else if ((r = tool_call(agent->attempt, call, &text, err)) < 0)
            return r;
        agent_log(agent, "", text.data);
        json_array_append_new(results, json_pack("{s:s, s:o, s:b}", "id", json_get_label(call, "id"), "text",
                                                 json_text(buffer_text(&text)), "failed", r == 0));
    }
    chat_answer(agent->chat, results);
    agent->told = false;
    return 1;
}

/* The model has stopped. One that stops twice running has given up, and more turns would only cost money. */
static int claim_test(Agent *agent, const Completion *reply, Error *err) {
    SCOPED(buffer_release) Buffer text = {0}, summary = {0};

    prompt_append_bounded(&summary, buffer_text(&reply->text), reply->text.size, SUMMARY_LIMIT);
    json_set_text(agent->attempt->details, "summary", buffer_text(&summary));
    if (agent->told) {
        SCOPED(memory_release) char *line = text_last_line(buffer_text(&summary), summary.size);
        verification_set(&agent->attempt->end, VERDICT_EMPTY, "the model changed nothing%s%s", *line ? ": " : "", line);
        return 0;
    }
    int r = check_run(agent->attempt, NULL, &text, err);
    if (r != 0)
        return r < 0 ? r : 0;
    agent_log(agent, "", text.data);
    buffer_printf(&text, "\n%sGo on with the tools, or say why there is no honest fix.",
                  reply->truncated ? "Your reply was cut off at the limit on output. " : "");
    chat_tell(agent->chat, text.data);
    agent->told = true;
    return 1;
}

/* Returns 1 to go on. */
static int reply_handle(Agent *agent, Error *err) {
    SCOPED(completion_release) Completion reply = {0};

    int r = chat_ask(agent->chat, &reply, err);
    if (r < 0)
        return r;
    agent_log(agent, "", reply.text.data);
    if (reply.refused)
        return error_set(err, -EREMOTEIO, "the model declined to go on, or its context is full");
    return json_array_size(reply.calls) > 0 ? calls_answer(agent, &reply, err) : claim_test(agent, &reply, err);
}

static void task_tell(Agent *agent) {
    Attempt *attempt = agent->attempt;
    const Strategy *strategy = &strategies[attempt->index % COUNT_OF(strategies)];
    SCOPED(memory_release) char *prompt = prompt_build(attempt);
    SCOPED(memory_release)
    char *task =
        xformat("%s\n# How to work\n%s\nUse the tools. When `check` passes, stop, and say in two sentences what "
                "was wrong and what you changed.\n",
                prompt, strategy->advice);

    transcript_open(&agent->chat->transcript, attempt->history->transcripts, json_get_label(attempt->options, "name"));
    json_set_text(attempt->details, "strategy", strategy->name);
    json_set_text(attempt->details, "transcript", agent->chat->transcript.path);
    chat_tell(agent->chat, task);
}

/* Work that was paid for is judged, even if the money or the server gave out before the model could say so. */
static int stop_settle(Attempt *attempt, int code, Error *err) {
    SCOPED(strings_release) Strings changes = {0};
    bool withheld = code == -EDQUOT || code == -ECANCELED;

    if (!withheld && code != -EREMOTEIO)
        return code;
    if (withheld)
        json_set_text(attempt->details, "withheld", err->message);
    Verdict verdict = withheld ? VERDICT_CANCELLED : VERDICT_ERROR;
    if (fork_changes(attempt->fork, &changes, IGNORE_ERROR("the model's failure is reported")) >= 0 &&
        changes.count > 0)
        verdict = VERDICT_EMPTY;
    verification_set(&attempt->end, verdict, "%s", err->message);
    *err = (Error){0};
    return 0;
}

static int agent_run(Attempt *attempt, Error *err) {
    SCOPED(chat_release) Chat chat = {.transcript.fd = -1};
    Agent agent = {.attempt = attempt, .chat = &chat};
    const json_t *found = NULL;

    int r = model_find(attempt->fork->workspace->spec.project->models, attempt->options, &found, err);
    const Model model = model_read(found);
    if (r >= 0)
        r = breaker_check(&model, attempt->history, err);
    if (r >= 0)
        r = chat_open(&chat, &model, attempt->history, tools_describe(), err);
    if (r < 0)
        return stop_settle(attempt, r, err);
    task_tell(&agent);
    do
        r = reply_handle(&agent, err);
    while (r > 0);
    const char *stopped = r < 0 ? err->message : NULL;
    spend_describe(chat.model, chat.spent, attempt->details);
    json_set_text(attempt->details, "stopped", stopped);
    agent_log(&agent, "stopped: ", stopped);
    transcript_add(&chat.transcript, "end", json_incref(attempt->details));
    return r < 0 ? stop_settle(attempt, r, err) : 0;
}

const Fixer fixer_agent = {
    .kind = {"agent", (const Option[]){{.key = "model", .type = OPTION_NAME}, {0}}},
    .run = agent_run,
    .paid = true,
};
