#include "stages/common/runners.h"

#include <pthread.h>

#include "base/fields.h"

/* Words with nothing in them that could start another command. */
#define WORDS "(?:[^\\n;&|<>()`#\\\\'\"]|'[^'\\n]*+'|\"[^\"`$\\\\\\n]*+\")*+"
#define PREAMBLE "^\\s*+((?:(?:cd|cmake|export) " WORDS "&& *+)*+)(?:\\w++=[\\w./:,=-]*+ ++)*+"
#define LAUNCHER "(?:npx |(?:uv|poetry) run )?(?:[\\w./-]*/)?"

static TestRunner *runners;

static Detection clue_read(const json_t *preset, const json_t *clue) {
    static const Field fields[] = {
        FIELD(Detection, rank),   FIELD(Detection, file),  FIELD(Detection, text),         FIELD(Detection, target),
        FIELD(Detection, script), FIELD(Detection, tests), FIELD_LABEL(Detection, suffix), {0},
    };
    Detection detection = {.tool = json_get_text(preset, "tool") ?: json_get_label(preset, "name"),
                           .run = json_get_text(clue, "check") ?: json_get_label(preset, "check"),
                           .ecosystem = json_get_text(preset, "ecosystem")};

    fields_read(fields, clue, &detection);
    detection.file = detection.file ?: "the test files";
    return detection;
}

static void runners_load(void) {
    static const Field fields[] = {
        FIELD_LABEL(TestRunner, name),
        FIELD(TestRunner, status),
        FIELD_LABEL(TestRunner, naming),
        FIELD(TestRunner, needs_naming),
        FIELD(TestRunner, bail_files),
        FIELD_AS(TestRunner, log.source, "log"),
        {0},
    };

    runners = xalloc((json_array_size(presets_of(PRESET_RUNNER)) + 1) * sizeof *runners);
    FOR_EACH_PRESET (preset, PRESET_RUNNER) {
        TestRunner *runner = &runners[preset_index];
        const char *call = json_get_text(preset, "call");

        fields_read(fields, preset, runner);
        runner->call.source = call ? xformat("%s(?:%s)%s", PREAMBLE LAUNCHER, call, "(?: " WORDS ")?\\s*+$") : NULL;
        FOR_EACH_ITEM (clue, json_object_get(preset, "clues"))
            *ARRAY_PUSH(runner->clues, runner->clue_count) = clue_read(preset, clue);
    }
}

TestRunner *test_runners(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, runners_load);
    return runners;
}
