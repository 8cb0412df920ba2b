#include "cli/command.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/state.h"
#include "base/text.h"

const CommandOption common_options[] = {
    {.name = "state", .value = "DIR", .help = "the directory of the database, pool and sockets (or set DARN_STATE)"},
    {.name = "json", .help = "print one JSON document on standard output"},
    {.name = "help", .letter = 'h', .help = "show this help"},
    {.name = "version", .help = "show the version"},
    {0},
};

int command_error_for(int64_t exit_status) {
    return exit_status == EXIT_FAILED ? COMMAND_FAILED : exit_status == EXIT_USAGE ? -EINVAL : -EIO;
}

const char *invocation_value(const Invocation *call, const char *name) {
    for (size_t i = 0; i < call->given_count; i++)
        if (text_equal(call->given[i].option->name, name))
            return call->given[i].value;
    return NULL;
}

bool invocation_has(const Invocation *call, const char *name) {
    return invocation_value(call, name) != NULL;
}

void invocation_values(const Invocation *call, const char *name, Strings *out) {
    for (size_t i = 0; i < call->given_count; i++)
        if (text_equal(call->given[i].option->name, name))
            strings_add(out, call->given[i].value);
}

void invocation_copy(const Invocation *call, const char *const *names, json_t *object) {
    for (; names && *names; names++)
        if (invocation_has(call, *names))
            json_set_text(object, *names, invocation_value(call, *names));
}

const char *invocation_operand(const Invocation *call, size_t index) {
    return index < call->operands.count ? call->operands.items[index] : NULL;
}

int argument_integer(const char *what, const char *text, int64_t least, int64_t most, int64_t *ret_number, Error *err) {
    char *end = NULL;

    errno = 0;
    int64_t number = strtoll(text, &end, 10);
    if (!isdigit((unsigned char) *text) || *end)
        return error_set(err, -EINVAL, "%s must be a whole number, not '%.60s'", what, text);
    if (number < least)
        return error_set(err, -EINVAL, "%s must be at least %" PRId64, what, least);
    if (errno != 0 || number > most)
        return error_set(err, -EINVAL, "%s must be at most %" PRId64, what, most);
    *ret_number = number;
    return 0;
}

/* 'word' is "--name" or "-l". */
static int option_find(const Invocation *call, const char *word, const CommandOption **ret_option, Error *err) {
    const CommandOption *tables[] = {call->command->options, common_options};
    const char *name = text_after(word, "--");
    SCOPED(strings_release) Strings known = {0};

    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const CommandOption *option = tables[i]; option && option->name; option++) {
            if (name ? text_equal(option->name, name) : option->letter == word[1]) {
                *ret_option = option;
                return 0;
            }
            strings_add(&known, option->name);
        }

    SCOPED(memory_release) char *command = strings_join(&call->words, " ");
    if (!name)
        return error_set(err, -EINVAL, "unknown option '%s'; see `%s --help`", word, command);
    return error_set(err, -EINVAL, "unknown option '%.60s'; the nearest for `%s` is '--%s'", word, command,
                     text_nearest(name, &known));
}

/* Takes the option at arguments[0]. Returns how many arguments that used. */
static int option_take(Invocation *call, char *const *arguments, Error *err) {
    const char *argument = arguments[0];
    bool is_long = argument[1] == '-';
    size_t length = is_long ? strcspn(argument, "=") : 2;
    SCOPED(memory_release) char *word = xstrndup(argument, length);
    const char *attached = argument[length] ? argument + length + is_long : NULL;
    const CommandOption *option = NULL;

    int r = option_find(call, word, &option, err);
    if (r < 0)
        return r;
    if (!option->value && attached)
        return error_set(err, -EINVAL, "'%s' takes no value", word);

    const char *value = !option->value ? "" : attached ? attached : arguments[1];
    /* An empty set-up turns off that of a file. */
    if (option->value && (!value || (!*value && !text_equal(option->name, "setup"))))
        return error_set(err, -EINVAL, "'%s' needs a value: %s %s", word, word, option->value);
    if (option->value && !option->repeats && invocation_has(call, option->name))
        return error_set(err, -EINVAL, "'%s' is given twice", word);
    *ARRAY_PUSH(call->given, call->given_count) = (GivenOption){option, value};
    return option->value && !attached ? 2 : 1;
}

static int command_enter(Invocation *call, const char *name, Error *err) {
    SCOPED(strings_release) Strings known = {0};

    for (const Command *const *command = call->command->commands; *command; command++) {
        if (text_equal((*command)->name, name)) {
            call->command = *command;
            strings_add(&call->words, name);
            return 0;
        }
        strings_add(&known, (*command)->name);
    }
    if (text_equal(name, "help")) {
        static const CommandOption help = {.name = "help"};
        *ARRAY_PUSH(call->given, call->given_count) = (GivenOption){&help, ""};
        return 0;
    }
    SCOPED(memory_release) char *parent = strings_join(&call->words, " ");
    return error_set(err, -EINVAL, "unknown command '%.60s'; the nearest is `%s %s`", name, parent,
                     text_nearest(name, &known));
}

static size_t word_count(const char *text, size_t size) {
    SCOPED(strings_release) Strings words = {0};

    strings_split(&words, text, size, ' ');
    return words.count;
}

static int operands_check(const Invocation *call, Error *err) {
    const char *usage = call->command->operands ?: "";
    size_t most = strstr(usage, "...") ? SIZE_MAX : word_count(usage, strlen(usage));
    SCOPED(memory_release) char *name = strings_join(&call->words, " ");

    if (call->command->commands)
        return error_set(err, -EINVAL, "a command is missing; `%s --help` lists them", name);
    if (call->operands.count < word_count(usage, strcspn(usage, "[")))
        return error_set(err, -EINVAL, "an argument is missing; usage: %s %s", name, usage);
    if (call->operands.count > most)
        return error_set(err, -EINVAL, "unexpected argument '%.60s'; usage: %s %s", invocation_operand(call, most),
                         name, *usage ? usage : "[OPTIONS]");
    return 0;
}

/* A script that asked for JSON gets it even when the mistake comes before the flag. */
static bool json_is_asked(char *const *arguments) {
    for (; *arguments && !text_equal(*arguments, "--"); arguments++)
        if (text_equal(*arguments, "--json"))
            return true;
    return false;
}

int invocation_parse(const Command *root, char *const *arguments, Invocation *ret_call, Error *err) {
    Invocation *call = ret_call;
    bool options_ended = false;

    *call = (Invocation){.command = root, .json = json_is_asked(arguments)};
    strings_add(&call->words, root->name);
    while (*arguments) {
        const char *argument = *arguments;
        int r = 0;
        if (!options_ended && text_equal(argument, "--"))
            options_ended = true;
        else if (!options_ended && argument[0] == '-' && argument[1])
            r = option_take(call, arguments, err);
        else if (call->command->commands)
            r = command_enter(call, argument, err);
        else
            strings_add(&call->operands, argument);
        if (r < 0)
            return r;
        arguments += r > 0 ? r : 1;
    }

    call->json = invocation_has(call, "json");
    call->state = state_directory(invocation_value(call, "state"));
    return invocation_has(call, "help") || invocation_has(call, "version") ? 0 : operands_check(call, err);
}

void invocation_release(Invocation *call) {
    strings_release(&call->words);
    strings_release(&call->operands);
    free(call->given);
    free(call->state);
    *call = (Invocation){0};
}
