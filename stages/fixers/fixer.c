#include "stages/fixers/fixer.h"

static const Option command_options[] = {{.key = "run", .type = OPTION_TEXT, .required = true}, {0}};
static const Option format_options[] = {{0}};
static const ConfigKind kinds[] = {{"command", command_options}, {"format", format_options}};

const ConfigKind *fixer_kind_at(size_t index) {
    return index < COUNT_OF(kinds) ? &kinds[index] : NULL;
}
