#include "base/text.h"
#include "cli/command.h"
#include "cli/table.h"

static void options_add(Table *table, const CommandOption *options) {
    for (const CommandOption *option = options; option && option->name; option++) {
        char letter[] = {'-', option->letter, ',', '\0'};
        table_cell(table, STYLE_PLAIN, "%3s --%s %s%s", option->letter ? letter : "", option->name, option->value ?: "",
                   option->repeats ? "..." : "");
        table_cell(table, STYLE_PLAIN, "%s", option->help);
    }
}

static void commands_print(const Command *const *commands) {
    SCOPED(table_release) Table table = {.columns = 2, .indent = 2};

    for (; *commands; commands++) {
        table_cell(&table, STYLE_PLAIN, "%s %s", (*commands)->name, (*commands)->operands ?: "");
        table_cell(&table, STYLE_PLAIN, "%s", (*commands)->summary);
    }
    table_print_section(&table, "Commands:", stdout);
}

static void examples_print(const char *examples) {
    SCOPED(strings_release) Strings lines = {0};

    strings_split(&lines, examples, strlen(examples), '\n');
    print_styled(stdout, STYLE_BOLD, "\nExamples:\n");
    FOR_EACH_STRING (line, &lines)
        printf("  %s\n", line);
}

void help_print(const Invocation *call) {
    const Command *command = call->command;
    SCOPED(memory_release) char *name = strings_join(&call->words, " ");
    SCOPED(table_release) Table options = {.columns = 2, .indent = 2};

    print_styled(stdout, STYLE_BOLD, "Usage:");
    printf(" %s [OPTIONS]%s%s\n\n", name, command->operands ? " " : "", command->operands ?: "");
    printf("%s.\n", command->summary);
    if (command->details)
        printf("\n%s%s", command->details, text_ends_with(command->details, "\n") ? "" : "\n");
    if (command->commands)
        commands_print(command->commands);

    options_add(&options, command->options);
    options_add(&options, common_options);
    table_print_section(&options, "Options:", stdout);
    if (command->examples)
        examples_print(command->examples);
}
