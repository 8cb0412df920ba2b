#include "stages/prepare/job/tools.h"

#include "base/process.h"
#include "base/quantity.h"
#include "base/state.h"
#include "base/text.h"
#include "stages/ci/reader.h"
#include "stages/ci/runner/runner.h"
#include "stages/common/pattern.h"
#include "stages/prepare/job/tool_cache.h"

/* "" if the host lacks the tool. The caller frees it. */
static char *host_version(const json_t *tool) {
    SCOPED(process_result_release) ProcessResult result = {0};
    SCOPED(strings_release) Strings argv = {0}, found = {0};

    json_to_strings(json_object_get(tool, "probe"), &argv);
    ProcessRun run = {{(const char *const *) argv.items, .directory = "/"}, .timeout_usec = 20 * USEC_PER_SEC};
    if (process_run(&run, &result, IGNORE_ERROR("it counts as missing")) >= 0 && result.status == 0)
        match_all("\\d++\\.\\d++(?:\\.\\d++)?", &result.log, &found);
    return xstrdup(found.count > 0 ? found.items[0] : "");
}

static bool version_serves(const char *version, const char *asked) {
    SCOPED(memory_release) char *spec = version_spec(asked), *dotted = xformat("%s.", version);
    Match match;

    if (!*version || !spec)
        return false;
    if (MATCHES("^>=([\\d.]++)$", spec, &match))
        return strverscmp(version, match.group[1]) >= 0;
    return text_ends_with(spec, "*") && strncmp(dotted, spec, strlen(spec) - 1) == 0;
}

static bool host_serves(const json_t *tool, const char *asked) {
    SCOPED(memory_release) char *version = host_version(tool);
    return version_serves(version, asked);
}

static void step_activate(json_t *step, const json_t *tool, const char *name, const char *asked) {
    SCOPED(memory_release) char *word = text_shell_quote(strchr(asked, '$') ? name : asked);
    SCOPED(buffer_release) Buffer script = {0};

    buffer_printf(&script,
                  "TOOL=" TOOLS_INSIDE "/%s OWN=${RUNNER_TOOL_CACHE:=" RUNNER_TOOL_CACHE "}/%s ASKED=%s\n"
                  "rm -rf \"$OWN\"\nmkdir -p \"$OWN\"\n%s",
                  name, name, word, json_get_text(tool, "activate") ?: "echo \"$OWN\" >>\"$GITHUB_PATH\"\n");
    FOR_EACH_ITEM (program, json_object_get(tool, "programs"))
        buffer_printf(&script, "ln -s \"$TOOL/bin/%s\" \"$OWN/\"\n", json_string_value(program));
    json_set_text(step, "run", script.data);
}

static int step_provide(const Project *project, json_t *job, json_t *step, Error *err) {
    const char *tool = json_get_label(step, "tool"), *asked = json_get_label(step, "version");
    const json_t *data = json_object_get(ci_data(CI_TOOLS), tool);
    SCOPED(memory_release) char *name = NULL;
    Error cause = {0};
    Match match;

    json_object_update_new(step, json_pack("{s:s, s:s}", "run", ":", "shell", "sh"));
    if (json_get_bool(step, "implied") && json_get_bool(data, "host_first") && host_serves(data, asked))
        return 0;
    int r = tool_get(project, tool, asked, &name, &cause);
    if (r == -ESRCH && MATCHES("^v?(\\d++\\.\\d++)\\.\\d++$", asked, &match) &&
        (r = tool_get(project, tool, match.group[1], &name, &cause)) >= 0)
        job_remark(job, "notes", step, "%s %.60s cannot be had, so %s runs", tool, asked, name);
    if (r >= 0)
        step_activate(step, data, name, asked);
    if (r >= 0 || r == -EINTR)
        return r >= 0 ? 0 : error_set(err, r, "%s", cause.message);

    SCOPED(memory_release) char *own = json_get_text(job, "image") ? xstrdup("") : host_version(data);
    /* The job names no version of what it takes for granted. */
    if (version_serves(own, asked) || (json_get_bool(step, "implied") && json_get_bool(data, "host_first")))
        return 0;
    job_remark(job, "doubts", step, "it asks for %s %.60s, but %s%s (%s)", tool, asked,
               *own ? "runs with the host's " : "runs without", own, cause.message);
    json_object_set_new(job, "mismatch", json_true());
    return 0;
}

static int steps_provide(const Project *project, json_t *job, const json_t *owner, Error *err) {
    FOR_EACH_ITEM (step, json_object_get(owner, "steps")) {
        int r = json_object_get(step, "tool") ? step_provide(project, job, step, err)
                                              : steps_provide(project, job, json_object_get(step, "job") ?: step, err);
        if (r < 0)
            return r;
    }
    return 0;
}

int tools_provide(const Project *project, json_t *job, Error *err) {
    return steps_provide(project, job, json_object_get(job, "program"), err);
}

void tools_lend(Policy *policy) {
    SCOPED(memory_release) char *cache = NULL;

    if (state_cache_folder("tools", &cache, IGNORE_ERROR("no tool is in it then")) >= 0)
        toolchains_lend(&policy->toolchains, cache, TOOLS_INSIDE);
}
