#include "stages/prepare/kept/run_caches.h"

#include <inttypes.h>

#include "base/embed.h"
#include "base/quantity.h"
#include "base/text.h"

EMBED_TEXT(script, "config/kept_caches.sh");

/* Appends the lines that the script prints, and returns whether it passed. */
static bool script_run(Fork *fork, const char *verb, const char *argument, const Strings *caches, Strings *out) {
    SCOPED(fork_run_release) ForkRun run = {0};
    SCOPED(buffer_release) Buffer input = {0};

    FOR_EACH_STRING (cache, caches)
        buffer_printf(&input, "%s\n", cache);
    ForkCommand command = {script, (const char *[]){verb, argument, NULL}, .input = &input, .at_top = true,
                           .offline = true};
    if (fork_run(fork, &command, &run, IGNORE_ERROR("it only costs time")) < 0 || !fork_run_passed(&run))
        return false;
    if (out)
        strings_split(out, run.log.data, run.log.size, '\n');
    return true;
}

void caches_list(Fork *source, uint64_t since_usec, Strings *out) {
    SCOPED(memory_release) char *seconds = xformat("%" PRIu64, since_usec / USEC_PER_SEC);

    if (source->workspace->origin != ORIGIN_UNTRUSTED)
        (void) script_run(source, "changed", seconds, &(Strings){0}, out);
}

/* They are tidied in a fork of their own, so that the target never holds anything else. */
void caches_give(Fork *source, const Strings *caches, const char *target, bool is_set_up) {
    const Workspace *workspace = source->workspace;
    SCOPED(strings_release) Strings wanted = {0};
    SCOPED(fork_release) Fork asked = {0}, tidy = {0};
    Error err = {0};

    if (caches->count > 0 && fork_open(workspace, target, &asked, &err) >= 0 &&
        script_run(&asked, "wanted", is_set_up && !workspace->setup_only_installs ? "built" : "", caches, &wanted) &&
        wanted.count > 0 && fork_open(workspace, source->name.text, &tidy, &err) >= 0 &&
        script_run(&tidy, "tidy", "", &wanted, NULL))
        (void) sandbox_graft(tidy.client, target, tidy.name.text, &wanted, &err);
}

void caches_lend(const Workspace *workspace, Fork *fork) {
    SCOPED(strings_release) Strings caches = {0};
    SCOPED(fork_release) Fork base = {0};

    if (workspace->setup_usec < CACHES_WORTHWHILE_USEC ||
        fork_open(workspace, workspace_base(workspace), &base, IGNORE_ERROR("it only costs time")) < 0)
        return;
    caches_list(&base, workspace->setup_began_usec, &caches);
    caches_give(&base, &caches, fork->name.text, false);
}
