/* Guesses about shell scripts. This is no parser: what is not plainly a list of commands is kept whole. */
#include <ctype.h>

#include "base/text.h"
#include "job/init/ci.h"
#include "stages/common/presets.h"
#include "stages/common/shell.h"

#define BLANKS " \t\r\n"
#define WORD_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

static bool phrase_is_at(const char *text, const char *phrases) {
    for (size_t size = 0; *phrases; phrases += size + (phrases[size] == '|')) {
        size = strcspn(phrases, "|");
        if (strncasecmp(text, phrases, size) == 0 && !isalpha((unsigned char) text[size]))
            return true;
    }
    return false;
}

bool ci_mentions(const char *text, const char *phrases) {
    for (const char *at = text; at && *at; at++)
        if ((at == text || !isalpha((unsigned char) at[-1])) && phrase_is_at(at, phrases))
            return true;
    return false;
}

bool ci_is_variable(const char *name) {
    return *name && !isdigit((unsigned char) *name) && !name[strspn(name, WORD_LETTERS)] && strlen(name) <= 128;
}

char *ci_trim(const char *text, size_t size) {
    for (; size > 0 && strchr(BLANKS, *text); size--)
        text++;
    while (size > 0 && strchr(BLANKS, text[size - 1]))
        size--;
    return xstrndup(text, size);
}

static bool line_stands_alone(const char *line) {
    SCOPED(shell_commands_release) ShellCommands commands = {0};

    return shell_split(line, &commands) && !strstr(line, "<<") && !strstr(line, "$?") &&
           !strchr("|&\\", line[strlen(line) - 1]) &&
           !phrase_is_at(line, "if|for|while|until|case|function|set +e|exit|trap");
}

/* Under `set -e`, "a && b" and two lines differ only in that the lines are stricter. */
static void line_split(const char *line, Strings *out) {
    bool plain = !strpbrk(line, "'\"`|;(){}#[!\\") && !phrase_is_at(line, "test");

    for (const char *end = NULL; plain && (end = strstr(line, "&&")); line = end + 2)
        strings_adopt(out, ci_trim(line, (size_t) (end - line)));
    strings_adopt(out, ci_trim(line, strlen(line)));
}

void script_split(const char *script, Strings *out) {
    SCOPED(buffer_release) Buffer joined = {0};
    SCOPED(strings_release) Strings lines = {0}, commands = {0};

    for (const char *at = script; *at; at++) {
        if (text_after(at, " \\\n"))
            at += 2 + strspn(at + 3, " \t"), buffer_puts(&joined, " ");
        else
            buffer_append(&joined, at, 1);
    }
    strings_split(&lines, buffer_text(&joined), joined.size, '\n');
    FOR_EACH_STRING (raw, &lines) {
        SCOPED(memory_release) char *line = ci_trim(raw, strlen(raw));
        if (!*line || *line == '#')
            continue;
        if (!line_stands_alone(line)) {
            strings_adopt(out, ci_trim(script, strlen(script)));
            return;
        }
        line_split(line, &commands);
    }
    FOR_EACH_STRING (command, &commands)
        strings_add(out, command);
}

static bool is_install(const char *command) {
    const char *module = phrase_is_at(command, "python") ? strstr(command, " -m ") : NULL;
    SCOPED(memory_release) char *installs = presets_alternatives(PRESET_ECOSYSTEM, "install_commands");

    return text_equal(command, "yarn") ||
           (phrase_is_at(command, "yarn --frozen-lockfile|yarn --immutable") && !ci_names_test(command)) ||
           (!phrase_is_at(command, "npm install-test|npm install-ci-test") &&
            phrase_is_at(module ? module + strlen(" -m ") : command, installs));
}

CommandKind script_kind(const char *command) {
    bool simple = !strpbrk(command, "\n;|&");
    size_t name = strspn(command, WORD_LETTERS);

    if (ci_mentions(command, "publish|deploy|semantic-release|goreleaser|twine upload|gem push|git push|docker push|"
                             "gh release|run release|make release|kubectl|helm upgrade|helm install|terraform apply|"
                             "ansible-playbook|aws s3|gcloud|scp|ssh -|dput|nuget push"))
        return COMMAND_DELIVERY;
    if (simple && is_install(command))
        return COMMAND_INSTALL;
    if (ci_mentions(command, "sudo|apt-get|apt install|apt update|apk add|dnf|yum|pacman|zypper|brew|choco|rustup|"
                             "docker run|docker build|docker compose|docker-compose|docker pull|docker login|podman"))
        return COMMAND_SYSTEM;
    if (ci_mentions(command, "codecov|coveralls"))
        return COMMAND_UPLOAD;
    if (simple && (phrase_is_at(command, "cd|export|unset|source|set|pushd|popd|umask") || text_after(command, ". ") ||
                   (command[name] == '=' && !strchr(command, ' '))))
        return COMMAND_STATE;
    if (simple && !strpbrk(command, ">(`") &&
        (phrase_is_at(command, "echo|pwd|printenv|uname") || text_ends_with(command, " --version")))
        return COMMAND_NOISE;
    return COMMAND_WORK;
}

bool ci_names_test(const char *text) {
    SCOPED(memory_release) char *runners = presets_alternatives(PRESET_RUNNER, "words");

    return ci_mentions(text, runners) ||
           ci_mentions(text, "test|tests|check|distcheck|lint|build|make|verify|rake|eslint|tsc|typecheck|prettier|"
                             "flake8|ruff|mypy|black|pylint|clippy|fmt|vet|shellcheck|mvn|gradlew|ninja|pre-commit|"
                             "run ci|run coverage");
}

bool script_tests(const char *script) {
    SCOPED(shell_commands_release) ShellCommands commands = {0};

    shell_split(script, &commands);
    for (size_t i = 0; i < commands.count; i++) {
        SCOPED(memory_release) char *command = strings_join(&commands.items[i], " ");
        CommandKind kind = script_kind(command);
        bool installs =
            kind == COMMAND_INSTALL || (kind == COMMAND_SYSTEM && ci_mentions(command, "install|add|update"));
        if (!installs && kind != COMMAND_NOISE && kind != COMMAND_STATE && ci_names_test(command))
            return true;
    }
    return false;
}

char *script_ci_variable(const char *script, const json_t *env) {
    for (const char *at = script; (at = strchr(at, '$'));) {
        at += 1 + (at[1] == '{');
        SCOPED(memory_release) char *name = xstrndup(at, strspn(at, WORD_LETTERS));
        if (json_object_get(env, name) || text_equal(name, "CI_PROJECT_DIR") || text_equal(name, "GITHUB_WORKSPACE"))
            continue;
        if (text_after(name, "CI_") || text_after(name, "GITHUB_") || text_after(name, "RUNNER_") ||
            text_after(name, "GITLAB_") ||
            (isupper((unsigned char) *name) && ci_mentions(name, "token|secret|password|pass|key|apikey|credentials")))
            return MOVE(name);
    }
    return NULL;
}

void script_exports(const json_t *env, Strings *out) {
    FOR_EACH_PAIR (name, value, env) {
        SCOPED(memory_release) char *quoted = text_shell_quote(json_string_value(value));
        strings_adopt(out, xformat("export %s=%s", name, quoted));
    }
}

static bool needs_bash(const char *script) {
    static const char *const signs[] = {
        "[[", "<<<", "<(", "=(", "&>", " == ", "$'", "[@]", ",,}", "^^}", "pipefail", "function "};
    SCOPED(shell_commands_release) ShellCommands commands = {0};

    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (strstr(script, signs[i]))
            return true;
    shell_split(script, &commands);
    for (size_t i = 0; i < commands.count; i++)
        if (phrase_is_at(commands.items[i].items[0], "source|pushd|shopt|declare"))
            return true;
    return false;
}

char *script_join(const Strings *commands, bool pipefail) {
    SCOPED(buffer_release) Buffer script = {0};

    FOR_EACH_STRING (command, commands) {
        /* `set -e` overlooks these failures. */
        bool overlooked = (*command == '!' || strstr(command, "&&")) && !strpbrk(command, "\n#;[") &&
                          !phrase_is_at(command, "test") && !text_ends_with(command, "&") && command_at[1];
        buffer_printf(&script, "%s%s%s", script.size ? "\n" : "", command, overlooked ? " || exit" : "");
    }
    const char *text = buffer_text(&script);
    pipefail = pipefail && strchr(text, '|');
    if (!pipefail && !needs_bash(text))
        return xformat("%s%s", strpbrk(text, "\n;") ? "set -e\n" : "", text);
    SCOPED(memory_release) char *quoted = text_shell_quote(text);
    return xformat("bash -e%s -c %s", pipefail ? "o pipefail" : "", quoted);
}

char *script_sequence(const Strings *scripts) {
    SCOPED(buffer_release) Buffer all = {0};

    if (scripts->count == 1)
        return xstrdup(scripts->items[0]);
    buffer_puts(&all, "set -e");
    FOR_EACH_STRING (script, scripts) {
        const char *body = text_after(script, "set -e\n") ?: script;
        if (!strpbrk(body, "\n;&!") && script_kind(body) != COMMAND_STATE && !phrase_is_at(body, "exit|exec"))
            buffer_printf(&all, "\n%s", body);
        else
            buffer_printf(&all, "\n(\n%s\n)", body);
    }
    return buffer_take(&all);
}
