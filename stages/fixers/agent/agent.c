/* A model with a few tools. The loop and the key stay in the job; only the tools' work happens in the sandbox. */
#include "base/quantity.h"
#include "base/text.h"
#include "stages/common/job_events.h"
#include "stages/fixers/agent/chat.h"
#include "stages/fixers/agent/tools.h"
#include "stages/fixers/prompt.h"
#include "stages/prepare/workspace.h"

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
    Chat chat;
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
    chat_answer(&agent->chat, results);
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
    int r = tool_check(agent->attempt, &text, err);
    if (r != 0)
        return r < 0 ? r : 0;
    agent_log(agent, "", text.data);
    buffer_printf(&text, "\n%sGo on with the tools, or say why there is no honest fix.",
                  reply->truncated ? "Your reply was cut off at the limit on output. " : "");
    chat_tell(&agent->chat, text.data);
    agent->told = true;
    return 1;
}

/* Returns 1 to go on. */
static int reply_handle(Agent *agent, Error *err) {
    SCOPED(completion_release) Completion reply = {0};

    int r = chat_ask(&agent->chat, &reply, err);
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

    transcript_open(&agent->chat.transcript, attempt->history->transcripts, json_get_label(attempt->options, "name"));
    json_set_text(attempt->details, "strategy", strategy->name);
    json_set_text(attempt->details, "transcript", agent->chat.transcript.path);
    chat_tell(&agent->chat, task);
}

static void agent_account(Agent *agent, const char *stopped) {
    json_t *details = agent->attempt->details;

    spend_describe(agent->chat.model, agent->chat.spent, details);
    json_set_text(details, "stopped", stopped);
    agent_log(agent, "stopped: ", stopped);
    transcript_add(&agent->chat.transcript, "end", json_incref(details));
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

static void agent_release(Agent *agent) {
    chat_release(&agent->chat);
}

static int agent_run(Attempt *attempt, Error *err) {
    SCOPED(agent_release) Agent agent = {.attempt = attempt, .chat.transcript.fd = -1};
    const json_t *found = NULL;

    int r = model_find(attempt->fork->workspace->spec.project->models, attempt->options, &found, err);
    const Model model = model_read(found);
    if (r >= 0)
        r = breaker_check(&model, attempt->history, err);
    if (r >= 0)
        r = chat_open(&agent.chat, &model, attempt->history, tools_describe(), err);
    if (r < 0)
        return stop_settle(attempt, r, err);
    task_tell(&agent);
    do
        r = reply_handle(&agent, err);
    while (r > 0);
    agent_account(&agent, r < 0 ? err->message : NULL);
    return r < 0 ? stop_settle(attempt, r, err) : 0;
}

const Fixer fixer_agent = {
    .kind = {"agent", (const Option[]){{.key = "model", .type = OPTION_NAME}, {0}}},
    .run = agent_run,
    .paid = true,
};
