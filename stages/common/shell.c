#include "stages/common/shell.h"

#include "base/fs.h"
#include "base/text.h"
#include "stages/common/glob.h"
#include "stages/common/paths.h"

typedef struct Splitter {
    ShellCommands *out;
    Strings words;
    Buffer word;
} Splitter;

/* Keywords, wrappers and assignments stand before the program's name. */
static bool word_precedes_program(const char *word) {
    size_t name = strspn(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");

    return (name > 0 && word[name] == '=') || strspn(word, "0123456789") == strlen(word) ||
           (!strchr(word, '/') &&
            glob_match_words("if then else elif do while until ! { } exec env time nice timeout command", word));
}

static void word_end(Splitter *splitter) {
    if (splitter->word.size > 0 && (splitter->words.count > 0 || !word_precedes_program(splitter->word.data)))
        strings_add(&splitter->words, splitter->word.data);
    buffer_release(&splitter->word);
}

static void command_end(Splitter *splitter) {
    word_end(splitter);
    if (splitter->words.count > 0)
        *ARRAY_PUSH(splitter->out->items, splitter->out->count) = splitter->words;
    splitter->words = (Strings){0};
}

bool shell_split(const char *text, ShellCommands *out) {
    Splitter splitter = {.out = out};
    char quote = 0, outer_quote = 0;
    bool in_backticks = false;
    int depth = 0;

    for (const char *at = text; *at; at++) {
        if (!quote && !outer_quote) {
            in_backticks ^= *at == '`';
            depth += (*at == '(' || *at == '{') - (*at == ')' || *at == '}');
        }
        if (*at == '\\' && at[1] && quote != '\'') {
            if (*++at != '\n')
                buffer_append(&splitter.word, at, 1);
        } else if (*at == '$' && at[1] == '(' && quote == '"') {
            outer_quote = quote;
            quote = 0;
        } else if (*at == '\n') {
            /* An apostrophe in a comment must not swallow the rest of a file. */
            quote = outer_quote = 0;
            command_end(&splitter);
        } else if (quote ? *at == quote : *at == '\'' || *at == '"') {
            quote = quote ? 0 : *at;
        } else if (!quote && strchr(";&|()`", *at)) {
            command_end(&splitter);
            if (*at == ')') {
                quote = outer_quote;
                outer_quote = 0;
            }
        } else if (!quote && strchr(" \t\r", *at)) {
            word_end(&splitter);
        } else {
            buffer_append(&splitter.word, at, 1);
        }
    }
    command_end(&splitter);
    return !quote && !outer_quote && !in_backticks && depth == 0;
}

void shell_commands_release(ShellCommands *commands) {
    for (size_t i = 0; i < commands->count; i++)
        strings_release(&commands->items[i]);
    free(commands->items);
    *commands = (ShellCommands){0};
}

/* The word that names the file which the command runs, or NULL. */
static const char *script_of(const Strings *words) {
    const char *program = path_name(words->items[0]);

    if (glob_match_words("make gmake awk", program)) {
        for (size_t i = 1; i + 1 < words->count; i++)
            if (text_equal(words->items[i], "-f"))
                return words->items[i + 1];
        return NULL;
    }
    if (!glob_match_words("sh bash dash zsh ksh . source python python[23]* node perl ruby php lua", program))
        return strchr(words->items[0], '/') ? words->items[0] : NULL;
    for (size_t i = 1; i < words->count; i++) {
        const char *word = words->items[i];
        /* With these the file is only read, or there is none. */
        if (glob_match_words("-m -c -n --check", word))
            return NULL;
        if (*word != '-' && !text_equal(word, "pipefail"))
            return word;
    }
    return NULL;
}

char *shell_path(const char *folder, const char *path) {
    SCOPED(memory_release) char *joined = path_within(folder, path);
    SCOPED(strings_release) Strings parts = {0}, kept = {0};

    strings_split(&parts, joined, strlen(joined), '/');
    FOR_EACH_STRING (part, &parts) {
        if (text_equal(part, "..") && kept.count > 0) {
            kept.count--;
            free(MOVE(kept.items[kept.count]));
        } else if (!text_equal(part, ".")) {
            strings_add(&kept, part);
        }
    }
    return strings_join(&kept, "/");
}

void shell_scripts(const char *text, const char *folder, Strings *out) {
    SCOPED(shell_commands_release) ShellCommands commands = {0};
    SCOPED(memory_release) char *current = xstrdup(folder);

    shell_split(text, &commands);
    for (size_t i = 0; i < commands.count; i++) {
        const Strings *words = &commands.items[i];
        const char *script = script_of(words);
        if (text_equal(words->items[0], "cd") && words->count > 1) {
            SCOPED(memory_release) char *previous = current;
            current = shell_path(previous, words->items[1]);
        } else if (script && *script != '/') {
            /* A 'cd' may have ended with its subshell, so both places count. */
            strings_adopt(out, shell_path(current, script));
            if (!text_equal(current, folder))
                strings_adopt(out, shell_path(folder, script));
        }
    }
}
