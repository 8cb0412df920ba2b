#include "stages/tools/recording.h"

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "stages/common/paths.h"
#include "stages/common/shell.h"

#define RECORD_LIMIT (32 * MIB)

typedef struct RecordReader {
    const char *at, *end;
} RecordReader;

static const char *string_take(RecordReader *reader) {
    const char *text = reader->at, *nul = memchr(text, '\0', (size_t) (reader->end - text));

    reader->at = nul ? nul + 1 : reader->end;
    return nul ? text : NULL;
}

static bool list_take(RecordReader *reader, Strings *out) {
    const char *text = string_take(reader);

    for (unsigned long count = text ? strtoul(text, NULL, 10) : 0; count > 0 && (text = string_take(reader)); count--)
        strings_add(out, text);
    return text;
}

static void call_release(ProgramCall *call) {
    free(call->folder);
    strings_release(&call->words);
    strings_release(&call->env);
}

static int call_compare(const void *left, const void *right) {
    const ProgramCall *a = left, *b = right;
    return (a->number > b->number) - (a->number < b->number);
}

void program_calls_read(const Buffer *record, ProgramCalls *out) {
    RecordReader reader = {buffer_text(record), buffer_text(record) + record->size};

    for (const char *head, *folder; (head = string_take(&reader)) && (folder = string_take(&reader));) {
        SCOPED(call_release) ProgramCall call = {.folder = xstrdup(folder)};
        char *rest;

        call.number = strtoll(head, &rest, 10);
        call.parent = strtoll(rest, &rest, 10);
        call.decisive = text_equal(rest, " 1");
        if (list_take(&reader, &call.words) && list_take(&reader, &call.env) && call.words.count > 0 &&
            call.parent < call.number)
            *ARRAY_PUSH(out->items, out->count) = MOVE(call);
    }
    if (out->count > 0)
        qsort(out->items, out->count, sizeof *out->items, call_compare);
}

void program_calls_release(ProgramCalls *calls) {
    for (size_t i = 0; i < calls->count; i++)
        call_release(&calls->items[i]);
    free(calls->items);
    *calls = (ProgramCalls){0};
}

const ProgramCall *program_call_parent(const ProgramCalls *calls, const ProgramCall *call) {
    return bsearch(&(ProgramCall){.number = call->parent}, calls->items, calls->count, sizeof *call, call_compare);
}

/* A formatter may only print, and leave it to another program to object. So its calls count even if they pass. */
void recording_wrapper(Strings *out) {
    strings_extend(out, &(Strings){(char *[]){SANDBOX_HELPER, "record", RECORDING_FILE, NULL}, 3});
    FOR_EACH_TOOL (tool) {
        bool formats = false;
        FOR_EACH_FIX (fix, tool)
            formats |= fix->fixer == FIX_FORMAT && !fix->shows && !fix->finds;
        if (formats)
            json_to_strings(tool->programs, out);
    }
    strings_add(out, "--");
}

int recording_take(Fork *fork, const ObjectId *commit, const Buffer *log, Recording **ret_recording, Error *err) {
    SCOPED(recording_release) Recording *recording = xalloc(sizeof *recording);
    SCOPED(buffer_release) Buffer record = {0};

    recording->workspace = *fork->workspace;
    recording->workspace.spec.commit = *commit;
    recording->fork = MOVE(*fork);
    recording->fork.workspace = &recording->workspace;
    recording->output = text_printable(buffer_text(log), log->size, true);
    gateway_release(&recording->fork.gateway);

    int r = fork_output(&recording->fork, "cat " RECORDING_FILE, RECORD_LIMIT, &record, err);
    if (r < 0 || (r = fork_changes(&recording->fork, &recording->written, err)) < 0 ||
        (r = repo_changes(recording->fork.repo, NULL, commit, &recording->files, err)) < 0)
        return r;
    program_calls_read(&record, &recording->calls);
    *ret_recording = MOVE(recording);
    return 0;
}

void recording_free(Recording *recording) {
    fork_release(&recording->fork);
    program_calls_release(&recording->calls);
    strings_release(&recording->files);
    strings_release(&recording->written);
    free(recording->output);
    free(recording);
}

char *recording_file(const Recording *recording, const char *folder, const char *name) {
    SCOPED(memory_release) char *plain = shell_path(*name == '/' ? "" : folder, name), *full = xformat("/%s", plain);
    const char *path = path_below(full, recording->workspace.root);

    return path && strings_search(&recording->files, path) ? xstrdup(path) : NULL;
}

/* A tool may name a file from any folder above it, so its last name has to do. */
void recording_keep_named(const Recording *recording, Strings *paths) {
    SCOPED(strings_release) Strings named = {0};

    FOR_EACH_STRING (path, paths)
        if (strstr(recording->output, path_name(path)))
            strings_add(&named, path);
    if (named.count == 0)
        return;
    strings_release(paths);
    *paths = MOVE(named);
}

const ProgramCall *recording_last_failure(const Recording *recording) {
    for (size_t i = recording->calls.count; i-- > 0;)
        if (recording->calls.items[i].decisive)
            return &recording->calls.items[i];
    return NULL;
}
