#include "stages/tools/call_script.h"

#include "base/embed.h"
#include "base/text.h"
#include "stages/common/paths.h"
#include "stages/common/pattern.h"

enum { CALL_LIMIT = 2000 };

EMBED_TEXT(form_prelude, "config/tools/prelude.sh");
EMBED_TEXT(python_helper, "config/tools/edit.py");

static bool call_fits(const ToolCalls *calls, const ProgramCall *call) {
    size_t size = tool_launcher_size(calls->tool, &call->words);
    if (size == 0 || !calls->fix->when)
        return size > 0;
    SCOPED(memory_release)
    char *arguments = strings_join(&(Strings){call->words.items + size, call->words.count - size}, " ");
    return match_text(calls->fix->when, arguments);
}

static void outermost_add(ToolCalls *calls, bool decisive) {
    const ProgramCalls *all = &calls->recording->calls;

    for (size_t i = 0; i < all->count && calls->count < CALL_LIMIT; i++) {
        const ProgramCall *call = &all->items[i], *above = call;
        if (call->decisive != decisive || !call_fits(calls, call))
            continue;
        while ((above = program_call_parent(all, above)) && !call_fits(calls, above))
            continue;
        calls->items = array_grow(calls->items, calls->count, sizeof(const ProgramCall *));
        if (!above)
            calls->items[calls->count++] = call;
    }
}

void tool_calls_find(const Recording *recording, const Tool *tool, const ToolFix *fix, ToolCalls *ret_calls) {
    ToolCalls *calls = ret_calls;

    *calls = (ToolCalls){recording, tool, .fix = fix};
    if ((fix->shows && !match_text(fix->shows, recording->output)) ||
        (fix->finds && !match_text(fix->finds, recording->output)))
        return;
    outermost_add(calls, true);
    if (calls->count == 0 && fix->fixer == FIX_FORMAT)
        outermost_add(calls, false);
    if (calls->count > 0 || !fix->sign || !match_text(fix->sign, recording->output))
        return;
    calls->usual.folder = path_within(recording->workspace.root, recording->workspace.prefix);
    json_to_strings(fix->usual, &calls->usual.words);
    calls->items = array_grow(calls->items, 0, sizeof(const ProgramCall *));
    calls->items[calls->count++] = &calls->usual;
}

void tool_calls_release(ToolCalls *calls) {
    free(calls->items);
    free(calls->usual.folder);
    strings_release(&calls->usual.words);
}

static void word_add(Buffer *script, const char *word) {
    SCOPED(memory_release) char *quoted = text_shell_quote(word);
    buffer_printf(script, " %s", quoted);
}

static void words_add(Buffer *script, char *const *words, size_t count) {
    for (size_t i = 0; i < count; i++)
        word_add(script, words[i]);
}

static void variable_add(Buffer *script, const char *name, const char *value) {
    SCOPED(memory_release) char *quoted = text_shell_quote(value);
    buffer_printf(script, "%s=%s\n", name, quoted);
}

/* Its value is for `eval`. */
static void command_add(Buffer *script, const char *name, char *const *words, size_t count) {
    SCOPED(buffer_release) Buffer command = {0};

    words_add(&command, words, count);
    variable_add(script, name, buffer_text(&command));
}

/* Each call gets a file of its own, since its words may be too many for one argument. */
void call_script_add(Buffer *script, const ToolCalls *calls, const ProgramCall *call, const char *form,
                     const json_t *values) {
    const ProgramCall *check = calls->recording->calls.items;
    size_t launcher = tool_launcher_size(calls->tool, &call->words) ?: 1, options = 0;
    SCOPED(strings_release) Strings kept = {0};
    SCOPED(buffer_release) Buffer own = {0};

    tool_arguments_keep(calls->tool, call->words.items + launcher, &kept);
    while (options < kept.count && !text_equal(kept.items[options], "--"))
        options++;
    command_add(&own, "darn_tool", call->words.items, launcher);
    command_add(&own, "darn_given", call->words.items + launcher, call->words.count - launcher);
    command_add(&own, "darn_options", kept.items, options);
    command_add(&own, "darn_operands", kept.count > 0 ? kept.items + options : NULL, kept.count - options);
    if (check && strstr(form, "whole_check")) {
        command_add(&own, "darn_check", check->words.items, check->words.count);
        variable_add(&own, "darn_check_folder", check->folder);
    }
    variable_add(&own, "darn_usual", call == &calls->usual ? "true" : "");
    variable_add(&own, "top", calls->recording->workspace.root);
    FOR_EACH_PAIR (name, value, values)
        variable_add(&own, name, json_string_value(value));
    buffer_printf(&own, ". /tmp/.darn-tools/prelude.sh\n%s\n", form);

    buffer_puts(script, "printf %s");
    word_add(script, own.data);
    buffer_puts(script, " >/tmp/.darn-tools/call\n(cd");
    word_add(script, call->folder);
    buffer_puts(script, call->env.count > 0 ? " && exec env -i" : " && exec env");
    FOR_EACH_STRING (variable, &call->env)
        if (strchr(variable, '=') && *variable != '-')
            word_add(script, variable);
    buffer_puts(script, " /bin/sh /tmp/.darn-tools/call) </dev/null || status=$?\n");
}

int call_script_run(Fork *fork, const Buffer *script, const char *part, ForkRun *ret_run, Error *err) {
    static const char start[] = "mkdir -p /tmp/.darn-tools && cd /tmp/.darn-tools && printf %s \"$1\" >prelude.sh &&\n"
                                "printf %s \"$2\" >edit.py && cat >all && status=0 && . ./all; exit $status";
    ForkCommand command = {start, (const char *[]){form_prelude, python_helper, NULL}, .input = script, .part = part,
                           .services = SERVICES_WANTED};

    return fork_run(fork, &command, ret_run, err);
}
