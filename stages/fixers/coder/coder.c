#include "stages/fixers/fixer.h"

static int unbuilt(Attempt *attempt, Error *err) {
    (void) attempt;
    return error_set(err, -ENOSYS, "this fixer is not built yet");
}

const Fixer fixer_claude_code = {.kind = {"claude-code", (const Option[]){{0}}}, .run = unbuilt};

const Fixer fixer_codex = {.kind = {"codex", (const Option[]){{0}}}, .run = unbuilt};
