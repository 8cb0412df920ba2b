/* darn completion. Each script finds the command that the words so far name, and then offers what that one takes. */
#include "base/text.h"
#include "cli/commands.h"
#include "cli/output.h"

typedef enum Offer { OFFER_NOTHING, OFFER_FOLDERS, OFFER_FILES, OFFER_WORDS } Offer;

/* 'placeholder' is what help calls a value or the operands. "a|b" stands for those words. */
static Offer offer_for(const char *placeholder) {
    if (!placeholder)
        return OFFER_NOTHING;
    if (strchr(placeholder, '|') && !placeholder[strspn(placeholder, "abcdefghijklmnopqrstuvwxyz.-|[]")])
        return OFFER_WORDS;
    if (strstr(placeholder, "FILE") || strstr(placeholder, "PATH"))
        return OFFER_FILES;
    return strstr(placeholder, "DIR") ? OFFER_FOLDERS : OFFER_NOTHING;
}

static char *words_of(const char *placeholder) {
    SCOPED(strings_release) Strings words = {0};

    placeholder += *placeholder == '[';
    strings_split(&words, placeholder, strcspn(placeholder, "]"), '|');
    return strings_join(&words, " ");
}

/* 'path' is a command's words, as in "darn sandbox exec". */
typedef void (*Visitor)(const char *path, const Command *command, Buffer *out);

static void commands_walk(const char *path, const Command *command, Visitor visit, Buffer *out) {
    visit(path, command, out);
    for (const Command *const *child = command->commands; child && *child; child++) {
        SCOPED(memory_release) char *below = xformat("%s %s", path, (*child)->name);
        commands_walk(below, *child, visit, out);
    }
}

/* A command's own options, then the common ones; NULL past the last. */
static const CommandOption *option_at(const Command *command, size_t index) {
    for (const CommandOption *option = command->options; option && option->name; option++)
        if (index-- == 0)
            return option;
    return common_options[index].name ? &common_options[index] : NULL;
}

#define FOR_EACH_OPTION(option, command)                                                                               \
    for (const CommandOption *(option) = common_options; (option); (option) = NULL)                                    \
        for (size_t option##_index = 0; ((option) = option_at((command), option##_index)); option##_index++)

/* Fish reads a backslash between single quotes, which the others do not; both read '\'' alike. */
static void quoted_append(Buffer *out, const char *text, bool fish) {
    buffer_puts(out, "'");
    for (; *text; text++) {
        if (*text == '\'' || (fish && *text == '\\'))
            buffer_printf(out, "'\\%c'", *text);
        else
            buffer_append(out, text, 1);
    }
    buffer_puts(out, "'");
}

/* One case for each command, and for each of its options with a value. Bash and zsh share the syntax. */
static void offer_case(const char *path, const Command *command, Buffer *out) {
    static const char *const offers[] = {"nothing", "folders", "files", ""};
    SCOPED(memory_release) char *words = words_of(command->operands ?: "");
    Offer offer = offer_for(command->operands);

    buffer_printf(out, "    '%s') offer='%s' ;;\n", path, offer == OFFER_WORDS ? words : offers[offer]);
    FOR_EACH_OPTION(option, command) {
        if (!option->value)
            continue;
        SCOPED(memory_release) char *values = words_of(option->value);
        offer = offer_for(option->value);
        buffer_printf(out, "    '%s --%s'", path, option->name);
        if (option->letter)
            buffer_printf(out, " | '%s -%c'", path, option->letter);
        buffer_printf(out, ") offer='%s' ;;\n", offer == OFFER_WORDS ? values : offers[offer]);
    }
}

static void names_case(const char *path, const Command *command, Buffer *out) {
    buffer_printf(out, "    '%s')\n        flags=(", path);
    FOR_EACH_OPTION(option, command) {
        SCOPED(memory_release) char *entry = xformat("--%s:%s", option->name, option->help);
        buffer_puts(out, "\n            ");
        quoted_append(out, entry, false);
    }
    buffer_puts(out, ")\n        names=(");
    for (const Command *const *child = command->commands; child && *child; child++) {
        SCOPED(memory_release) char *entry = xformat("%s:%s", (*child)->name, (*child)->summary);
        buffer_puts(out, "\n            ");
        quoted_append(out, entry, false);
    }
    buffer_puts(out, ") ;;\n");
}

static void tables_write(Buffer *out) {
    buffer_puts(out, "_darn_offer() {\n    case $1 in\n");
    commands_walk("darn", &command_darn, offer_case, out);
    buffer_puts(out, "    *) return 1 ;;\n    esac\n}\n\n_darn_names() {\n    case $1 in\n");
    commands_walk("darn", &command_darn, names_case, out);
    buffer_puts(out, "    esac\n}\n\n"
                     "# Takes the words before the cursor. Sets offer, and flags and names unless a value is due.\n"
                     "_darn_read() {\n"
                     "    local at=darn due='' word\n"
                     "    for word in \"$@\"; do\n"
                     "        if [[ -n $due ]]; then\n"
                     "            [[ $word == = ]] || due=''\n"
                     "        elif [[ $word == -- ]]; then\n"
                     "            offer=files\n"
                     "            return\n"
                     "        elif _darn_offer \"$at $word\"; then\n"
                     "            if [[ $word == -* ]]; then due=\" $word\"; else at=\"$at $word\"; fi\n"
                     "        fi\n"
                     "    done\n"
                     "    _darn_offer \"$at$due\"\n"
                     "    [[ -n $due ]] || _darn_names \"$at\"\n"
                     "}\n\n");
}

static void bash_write(Buffer *out) {
    tables_write(out);
    buffer_puts(out, "_darn() {\n"
                     "    local offer flags=() names=() word=${COMP_WORDS[COMP_CWORD]} before=$((COMP_CWORD - 1))\n"
                     "    [[ $word != = ]] || word=''\n"
                     "    _darn_read \"${COMP_WORDS[@]:1:before}\"\n"
                     "    if [[ $word == -* ]]; then\n"
                     "        offer=${flags[*]%%:*}\n"
                     "    elif ((${#names[@]})); then\n"
                     "        offer=${names[*]%%:*}\n"
                     "    fi\n"
                     "    COMPREPLY=()\n"
                     "    case $offer in\n"
                     "    nothing) ;;\n"
                     "    folders) compopt -o dirnames ;;\n"
                     "    files) compopt -o default ;;\n"
                     "    *) mapfile -t COMPREPLY < <(compgen -W \"$offer\" -- \"$word\") ;;\n"
                     "    esac\n"
                     "}\n\n"
                     "complete -F _darn darn\n");
}

static void zsh_write(Buffer *out) {
    buffer_puts(out, "#compdef darn\n\n");
    tables_write(out);
    buffer_puts(out, "_darn() {\n"
                     "    local offer\n"
                     "    local -a flags names\n"
                     "    local -a before=(\"${(@)words[2,CURRENT-1]}\")\n"
                     "    compset -P 1 '--*=' && before+=(\"${IPREFIX%=}\")\n"
                     "    _darn_read \"${before[@]}\"\n"
                     "    if [[ $PREFIX == -* ]]; then\n"
                     "        _describe option flags\n"
                     "    elif (($#names)); then\n"
                     "        _describe command names\n"
                     "    else\n"
                     "        case $offer in\n"
                     "        nothing) return 1 ;;\n"
                     "        folders) _files -/ ;;\n"
                     "        files) _files ;;\n"
                     "        *) compadd -- ${=offer} ;;\n"
                     "        esac\n"
                     "    fi\n"
                     "}\n\n"
                     "if [[ $funcstack[1] == _darn ]]; then _darn \"$@\"; else compdef _darn darn; fi\n");
}

static void fish_offer(const char *placeholder, Buffer *out) {
    Offer offer = offer_for(placeholder);
    SCOPED(memory_release) char *words = words_of(placeholder);

    if (offer == OFFER_WORDS || offer == OFFER_FOLDERS)
        buffer_printf(out, " -f -a '%s'", offer == OFFER_WORDS ? words : "(__fish_complete_directories)");
    else
        buffer_puts(out, offer == OFFER_FILES ? " -F" : " -f");
}

static void fish_known(const char *path, const Command *command, Buffer *out) {
    buffer_printf(out, " \\\n    '%s'", path);
    FOR_EACH_OPTION(option, command) {
        if (option->value)
            buffer_printf(out, " '%s --%s'", path, option->name);
        if (option->value && option->letter)
            buffer_printf(out, " '%s -%c'", path, option->letter);
    }
}

static void fish_rules(const char *path, const Command *command, Buffer *out) {
    SCOPED(memory_release) char *rule = xformat("\ncomplete -c darn -n '__darn_at %s'", path);

    for (const Command *const *child = command->commands; child && *child; child++) {
        buffer_printf(out, "%s -a %s -d ", rule, (*child)->name);
        quoted_append(out, (*child)->summary, true);
    }
    if (offer_for(command->operands) != OFFER_NOTHING) {
        buffer_puts(out, rule);
        fish_offer(command->operands, out);
    }
    FOR_EACH_OPTION(option, command) {
        buffer_printf(out, "%s -l %s%s", rule, option->name, option->value ? " -r" : "");
        if (option->letter)
            buffer_printf(out, " -s %c", option->letter);
        if (option->value)
            fish_offer(option->value, out);
        buffer_puts(out, " -d ");
        quoted_append(out, option->help, true);
    }
}

static void fish_write(Buffer *out) {
    buffer_puts(out, "set -g __darn_known");
    commands_walk("darn", &command_darn, fish_known, out);
    buffer_puts(out, "\n\n"
                     "function __darn_at\n"
                     "    set -l at darn\n"
                     "    set -l due 0\n"
                     "    for word in (commandline -opc)[2..-1]\n"
                     "        if test $due = 1\n"
                     "            set due 0\n"
                     "        else if contains -- \"$at $word\" $__darn_known\n"
                     "            string match -q -- '-*' $word; and set due 1; or set at \"$at $word\"\n"
                     "        end\n"
                     "    end\n"
                     "    test \"$at\" = \"$argv\"\n"
                     "end\n\n"
                     "complete -c darn -f");
    commands_walk("darn", &command_darn, fish_rules, out);
    buffer_puts(out, "\n");
}

static int completion(const Invocation *call, Error *err) {
    SCOPED(buffer_release) Buffer script = {0};
    const char *shell = invocation_operand(call, 0);

    if (text_equal(shell, "bash"))
        bash_write(&script);
    else if (text_equal(shell, "zsh"))
        zsh_write(&script);
    else if (text_equal(shell, "fish"))
        fish_write(&script);
    else
        return error_set(err, -EINVAL, "there are completions for bash, zsh and fish, not for '%.60s'", shell);

    SCOPED(json_release) json_t *document = json_pack("{s:s, s:s}", "shell", shell, "script", script.data);
    return print_result(call->json, document, "%s", script.data);
}

const Command command_completion = {
    .name = "completion",
    .summary = "Print the script that completes darn's commands in a shell",
    .operands = "bash|zsh|fish",
    .examples = "source <(darn completion bash)\n"
                "darn completion fish > ~/.config/fish/completions/darn.fish",
    .run = completion,
};
