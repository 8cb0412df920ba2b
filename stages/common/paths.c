#include "stages/common/paths.h"

#include "base/fs.h"
#include "base/text.h"
#include "stages/common/glob.h"
#include "stages/common/lockfiles.h"

/* macOS skips some zero-width characters in names; Windows skips final dots and spaces, and a stream's name. */
static char *path_as_others_read_it(const char *path) {
    Buffer plain = {0};
    bool in_stream = false;

    for (const unsigned char *at = (const unsigned char *) path;; at++) {
        if (at[0] == 0xe2 && at[1] == 0x80 && ((at[2] >= 0x8c && at[2] <= 0x8f) || (at[2] >= 0xaa && at[2] <= 0xae)))
            at += 2;
        else if (at[0] == 0xe2 && at[1] == 0x81 && at[2] >= 0xaa && at[2] <= 0xaf)
            at += 2;
        else if (at[0] == 0xef && at[1] == 0xbb && at[2] == 0xbf)
            at += 2;
        else if (*at == '/' || *at == '\\' || !*at) {
            while (plain.size > 0 && strchr(". ", plain.data[plain.size - 1]))
                plain.data[--plain.size] = '\0';
            if (!*at)
                return buffer_take(&plain);
            buffer_puts(&plain, "/");
            in_stream = false;
        } else if (!(in_stream = in_stream || *at == ':'))
            buffer_append(&plain, at, 1);
    }
}

bool path_is_gits_own(const char *path) {
    SCOPED(memory_release) char *plain = path_as_others_read_it(path);
    return glob_match_words(".git git~1 .gitmodules gitmod~[0-9] .gitattributes gitatt~[0-9] .gitconfig .lfsconfig",
                            plain);
}

const char *path_protection(const char *path) {
    static const struct {
        const char *what, *patterns;
    } groups[] = {
        {"an agent's instructions",
         "AGENTS.md AGENTS.*.md AGENT.md CLAUDE.md CLAUDE.*.md GEMINI.md copilot-instructions.md .claude .codex "
         ".agents "
         ".gemini .cursor .cursorrules .windsurf .windsurfrules .clinerules .continue .roo .aider* .mcp.json "
         "**/.github/instructions **/.github/prompts **/.github/agents"},
        {"a CI definition",
         ".github .gitea .forgejo .gitlab *.gitlab-ci.yml *.gitlab-ci.yaml .circleci .buildkite .ci .woodpecker* "
         ".drone.* .travis.yml .cirrus.* .builds .build.yml .semaphore .teamcity .tekton Jenkinsfile* "
         "azure-pipelines* .azure-pipelines* bitbucket-pipelines.yml appveyor.yml .appveyor.yml cloudbuild.y*ml "
         "buildspec.y*ml action.yml action.yaml CODEOWNERS"},
        {"darn's configuration", ".darn.yaml .darn.yml"},
        {"a git hook", ".githooks .git-hooks githooks git-hooks .hooks .husky .huskyrc* .lefthook* lefthook.* "
                       "lefthook-local.* .pre-commit-config.y*ml .overcommit.yml"},
        {"run by a shell on entering the folder", ".envrc .envrc.* .direnv mise.toml .mise.toml"},
        {"an editor's tasks or settings",
         ".vscode *.code-workspace .idea .zed .devcontainer .devcontainer.json .dir-locals.el .exrc .nvim.lua .nvimrc "
         "*.sublime-project"},
    };
    SCOPED(memory_release) char *plain = path_as_others_read_it(path);

    for (size_t i = 0; i < COUNT_OF(groups); i++)
        if (glob_match_words(groups[i].patterns, plain))
            return groups[i].what;
    return NULL;
}

bool path_is_test(const char *path) {
    const char *name = path_name(path);

    return glob_match_words("test tests t/*.t spec specs __tests__ __snapshots__ __mocks__ testdata testsuite e2e "
                            "test-data test_data fixtures __fixtures__ golden goldens snapshots expected",
                            path) ||
           glob_match_words("test.* tests.* test_* test-* *_test.* *_tests.* *-test.* *.test.* *_spec.* *.spec.* "
                            "*_unittest.* *.snap *.bats *.golden *.expected *.approved.* *.ambr expected.* "
                            "expected[-_]* *[-_]expected.* golden.*",
                            name) ||
           strstr(name, "Test.") || strstr(name, "Tests.");
}

bool path_steers_checks(const char *path) {
    static const char builds[] =
        "Makefile GNUmakefile Makefile.* *.mk CMakeLists.txt *.cmake CMakePresets.json meson.build meson_options.txt "
        "configure configure.ac build.ninja BUILD.bazel *.bzl justfile Taskfile.y*ml Rakefile pom.xml build.gradle* "
        "package.json .npmrc .yarnrc* Cargo.toml build.rs rust-toolchain* go.work pyproject.toml setup.py setup.cfg "
        ".nvmrc .node-version .python-version .go-version .java-version .ruby-version .tool-versions";
    static const char helpers[] =
        "sitecustomize.py usercustomize.py *.pth check.sh check-*.sh check_*.sh lint.sh ci.sh "
        "verify.sh run-test* run_test* runtest*";
    static const char linters[] =
        ".clang-format* _clang-format .clang-tidy .editorconfig ruff.toml .ruff.toml .flake8 .pylintrc pylintrc "
        "mypy.ini .mypy.ini pyrightconfig.json .isort.cfg .eslintrc* .eslintignore eslint.config.* .prettierrc* "
        ".prettierignore prettier.config.* biome.json* tsconfig*.json .stylelintrc* rustfmt.toml .rustfmt.toml "
        "clippy.toml .clippy.toml .golangci.* .rubocop.yml .shellcheckrc .markdownlint* .yamllint* .gitignore .ignore "
        ".stylelintignore .markdownlintignore .codespellrc .oxlintrc.json compile_flags.txt compile_commands.json";
    const char *name = path_name(path);

    return glob_match_words(builds, name) || glob_match_words(helpers, name) ||
           preset_matching(PRESET_RUNNER, "settings", name) || glob_match_words(linters, name) ||
           glob_match_words(".cargo scripts/check scripts/lint scripts/test script/test /pytest /unittest", path);
}

bool path_is_prose(const char *path) {
    return glob_match_words("*.md *.rst *.adoc LICENSE* COPYING* README* CHANGELOG* NEWS* AUTHORS*", path);
}

bool path_is_lockfile(const char *path) {
    return lockfile_kind(path);
}

bool path_is_manifest(const char *path) {
    return path_is_lockfile(path) || preset_matching(PRESET_LOCKFILE, "manifests", path) ||
           preset_matching(PRESET_ECOSYSTEM, "inputs", path);
}

bool path_is_installed(const char *path) {
    return preset_matching(PRESET_ECOSYSTEM, "folders", path);
}

bool path_is_cache(const char *path) {
    return glob_match_words("__pycache__ *.pyc *.pyo .pytest_cache .mypy_cache .ruff_cache .eslintcache", path);
}

bool path_is_vendored(const char *path) {
    return path_is_installed(path) ||
           glob_match_words("vendor vendored _vendor third_party third-party thirdparty 3rdparty extern external deps "
                            "subprojects *.min.*",
                            path);
}

bool tools_are_installed(const Strings *files) {
    FOR_EACH_STRING (path, files)
        if (glob_match_words("**/node_modules/.bin .venv **/venv/bin", path))
            return false;
    return true;
}

bool path_is_secret(const char *path) {
    /* Packages ship certificates and test keys, which are public, and fail without them. */
    if (glob_match_words("node_modules site-packages", path))
        return false;
    return glob_match_words(".env .env.* .env-* .env_* .envrc *.env .direnv *.pem *.key *.p12 *.pfx *.jks *.keystore "
                            "*.secret .npmrc .yarnrc.yml .netrc _netrc .pypirc pip.conf .pgpass .htpasswd "
                            ".git-credentials credentials credentials.json credentials.toml credentials.y*ml secrets "
                            ".secrets secrets.json secrets.toml secrets.y*ml id_rsa* id_dsa* id_ecdsa* id_ed25519* "
                            ".ssh .aws .gnupg .kube .docker *.tfvars *.tfstate *.tfstate.*",
                            path);
}

const char *path_below(const char *path, const char *prefix) {
    const char *rest = text_after(path, prefix);

    if (!rest || !*prefix || text_ends_with(prefix, "/"))
        return rest;
    return *rest == '/' ? rest + 1 : NULL;
}

char *path_within(const char *prefix, const char *path) {
    return xformat("%s%s%s", prefix, !*prefix || text_ends_with(prefix, "/") ? "" : "/", path);
}
