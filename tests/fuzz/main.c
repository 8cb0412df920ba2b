#include <stdio.h>

#include "base/text.h"
#include "fuzz.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const FuzzTarget *chosen;

/* With no FUZZ_TARGET, lists the targets. */
int LLVMFuzzerInitialize(int *argc, char ***argv) { /* NOLINT(readability-non-const-parameter) */
    const FuzzTarget *const tables[] = {webhook_targets, parser_targets};
    const char *name = getenv("FUZZ_TARGET");

    (void) argc;
    (void) argv;
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const FuzzTarget *target = tables[i]; target->name; target++)
            if (!name)
                puts(target->name);
            else if (text_equal(name, target->name))
                chosen = target;
    if (name && !chosen)
        fprintf(stderr, "there is no target '%s'\n", name);
    if (!chosen)
        exit(name ? 2 : 0);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    SCOPED(buffer_release) Buffer input = {xalloc(size + 1), size, size + 1};

    memcpy(input.data, data, size);
    chosen->run(chosen->name, &input);
    return 0;
}
