#include "git/program.h"

#include "base/process.h"
#include "base/quantity.h"
#include "base/text.h"

#define OUTPUT_LIMIT GIB
#define LOCAL_TIMEOUT (10 * USEC_PER_MINUTE)
#define TRANSFER_TIMEOUT USEC_PER_HOUR

static const char *const settings[] = {
    "core.hooksPath=/dev/null",       "core.fsmonitor=",          "core.untrackedCache=false",
    "core.alternateRefsCommand=true", "core.fsync=all",           "gc.auto=0",
    "maintenance.auto=false",         "protocol.version=2",       "http.lowSpeedLimit=1",
    "http.lowSpeedTime=60",           "protocol.ext.allow=never", "core.bigFileThreshold=16m",
    "core.packedGitWindowSize=16m",   "core.packedGitLimit=128m",
};

static const char *const variables[] = {
    "LC_ALL=C",
    "GIT_TERMINAL_PROMPT=0",
    "GIT_ASKPASS=",
    "SSH_ASKPASS_REQUIRE=never",
    "GCM_INTERACTIVE=never",
    "GIT_OPTIONAL_LOCKS=0",
    "GIT_NO_LAZY_FETCH=1",
    "GIT_NO_REPLACE_OBJECTS=1",
    "GIT_FLUSH=0",
    "GIT_TRACE2=0",
    "GIT_TRACE2_EVENT=0",
    "GIT_TRACE2_PERF=0",
};

/* These say how to reach a remote or where git is. All of git's other variables could point it at other files. */
static bool variable_is_kept(const char *entry) {
    static const char *const kept[] = {"GIT_SSH",           "GIT_SSL_",          "GIT_PROXY_",         "GIT_EXEC_PATH",
                                       "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"};
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        if (text_after(entry, kept[i]))
            return true;
    return !text_after(entry, "GIT_");
}

static void environment_build(const GitCall *call, Strings *out) {
    for (char **entry = environ; entry && *entry; entry++)
        if (!variable_is_kept(*entry))
            strings_adopt(out, xstrndup(*entry, strcspn(*entry, "=")));
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        strings_add(out, variables[i]);
    strings_add(out, call->foreign    ? "GIT_PROTOCOL_FROM_USER=0"
                     : call->transfer ? "GIT_ALLOW_PROTOCOL=file:git:http:https:ssh"
                                      : "GIT_ALLOW_PROTOCOL=");
    for (const char *const *entry = call->env; entry && *entry; entry++)
        strings_add(out, *entry);
}

static void arguments_build(const GitCall *call, Strings *out) {
    strings_add(out, "git");
    strings_adopt(out, xformat("--git-dir=%s", call->git_dir));
    if (call->work_tree)
        strings_adopt(out, xformat("--work-tree=%s", call->work_tree));
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        strings_add(out, "-c");
        strings_add(out, settings[i]);
    }
    if (call->setting) {
        strings_add(out, "-c");
        strings_add(out, call->setting);
    }
    for (const char *const *word = call->words; *word; word++)
        strings_add(out, *word);
}

char *program_redact(const char *text) {
    Buffer clean = {0};

    for (const char *mark; (mark = strstr(text, "://"));) {
        const char *host = mark + 3;
        buffer_append(&clean, text, (size_t) (host - text));
        size_t length = strcspn(host, " \n");
        const char *end = host + length, *at = memrchr(host, '@', length);
        if (at && *host != '/') {
            buffer_puts(&clean, "***");
            host = at;
        }
        const char *query = memchr(host, '?', (size_t) (end - host));
        buffer_append(&clean, host, (size_t) ((query ? query : end) - host));
        if (query)
            buffer_puts(&clean, end[-1] == '\'' ? "?***'" : "?***");
        text = end;
    }
    buffer_puts(&clean, text);
    return buffer_take(&clean);
}

/* Git states the cause first, and follows it with advice. */
static int failure_explain(const GitCall *call, const ProcessResult *result, Error *err) {
    SCOPED(memory_release) char *log = program_redact(buffer_text(&result->log));
    SCOPED(strings_release) Strings lines = {0}, causes = {0};

    strings_split(&lines, log, strlen(log), '\n');
    FOR_EACH_STRING (line, &lines) {
        if (text_after(line, "hint:") || text_after(line, "warning:") || text_after(line, "From "))
            continue;
        if (causes.count == 3 || text_after(line, "Please make sure"))
            break;
        const char *cause = text_after(line, "fatal: ") ?: line;
        strings_adopt(&causes, text_printable(cause, strnlen(cause, 300), false));
    }
    if (causes.count == 0)
        return error_set(err, -EPROTO, "git %s ended with status %d", call->words[0], result->status);
    SCOPED(memory_release) char *reason = strings_join(&causes, "; ");
    return error_set(err, -EPROTO, "%s", reason);
}

int program_run(const GitCall *call, Buffer *out, Error *err) {
    SCOPED(strings_release) Strings argv = {0}, env = {0};
    SCOPED(process_result_release) ProcessResult result = {0};

    arguments_build(call, &argv);
    environment_build(call, &env);
    ProcessRun run = {
        .process = {.argv = (const char *const *) argv.items,
                    .env = (const char *const *) env.items,
                    .directory = call->work_tree ?: "/"},
        .output_fd = call->output_fd,
        .input = call->input,
        .timeout_usec = call->transfer ? TRANSFER_TIMEOUT : LOCAL_TIMEOUT,
        .output_limit = OUTPUT_LIMIT,
        .tether = call->tether,
    };
    /* Callers give -ENOENT a meaning of their own, which a missing git must not take on. */
    int r = process_run(&run, &result, err);
    if (r < 0)
        return err->code = r == -ENOENT ? -ENOEXEC : r;
    if (call->log) {
        SCOPED(memory_release) char *log = program_redact(buffer_text(&result.log));
        buffer_puts(call->log, log);
    }
    if (result.timed_out)
        return error_set(err, -ETIMEDOUT, "git %s did not end within %s", call->words[0],
                         duration_text(run.timeout_usec).text);
    if (result.status > (call->asks ? 1 : 0))
        return failure_explain(call, &result, err);
    if (out)
        buffer_append(out, result.output.data, result.output.size);
    return result.status;
}

int program_line(const GitCall *call, char **ret_line, Error *err) {
    SCOPED(buffer_release) Buffer output = {0};

    int r = program_run(call, &output, err);
    if (r < 0)
        return r;
    const char *text = buffer_text(&output);
    *ret_line = r == 0 ? xstrndup(text, output.size - text_ends_with(text, "\n")) : NULL;
    return r;
}

int program_split(const GitCall *call, char separator, Strings *out, Error *err) {
    SCOPED(buffer_release) Buffer output = {0};

    int r = program_run(call, &output, err);
    strings_split(out, output.data, output.size, separator);
    return r;
}
