/* What a project's files say about its setup, its check and the registries that it needs. */
#include "base/text.h"
#include "job/init/ci.h"
#include "stages/prepare/detect.h"

typedef struct Ecosystem {
    const char *preset;
    const char *tools; /* Commands that reach its registry. */
    struct {
        const char *file, *setup;
    } clues[6]; /* The first that is there counts. */
} Ecosystem;

static const Ecosystem ecosystems[] = {
    {"npm",
     "npm ci|npm install|npm i|npx|yarn|pnpm|corepack|bun install",
     {{"pnpm-lock.yaml", "pnpm install --frozen-lockfile"},
      {"yarn.lock", "yarn install --frozen-lockfile"},
      {"package-lock.json", "npm ci"},
      {"npm-shrinkwrap.json", "npm ci"},
      {"package.json", "npm install --no-package-lock"}}},
    {"pypi",
     "pip install|pip3 install|pipx|uv|poetry|pipenv|pdm|tox|nox",
     {{"uv.lock", "uv sync --frozen"},
      {"poetry.lock", "poetry install"},
      {"requirements-dev.txt", PIP_IN_SANDBOX "\npython3 -m pip install -r requirements-dev.txt"},
      {"requirements.txt", PIP_IN_SANDBOX "\npython3 -m pip install -r requirements.txt"}}},
    {"cargo", "cargo", {{"Cargo.toml", "cargo fetch"}}},
    {"go", "go mod|go get|go install|go test|go build|go vet|go run", {{"go.mod", "go mod download"}}},
    {"rubygems", "bundle|gem install", {{"Gemfile", "bundle install"}}},
    {"maven", "mvn|mvnw|gradle|gradlew", {{"pom.xml", NULL}, {"build.gradle", NULL}, {"build.gradle.kts", NULL}}},
};

/* Returns whether the project has this ecosystem's files, and so needs its registry. */
static bool ecosystem_read(const Ecosystem *ecosystem, Repo *repo, const ObjectId *commit, Strings *out_setup) {
    for (size_t i = 0; ecosystem->clues[i].file; i++) {
        SCOPED(buffer_release) Buffer text = {0};
        if (!detect_read(repo, commit, "", ecosystem->clues[i].file, &text))
            continue;
        if (text_equal(ecosystem->clues[i].file, "package.json") &&
            !ci_mentions(buffer_text(&text), "dependencies|devDependencies|workspaces"))
            return false;
        if (ecosystem->clues[i].setup)
            strings_add(out_setup, ecosystem->clues[i].setup);
        return true;
    }
    return false;
}

/* Python's lock tools keep their packages in an environment of their own. */
static const char *runner_for(const Detection *found, const char *setup) {
    if (!text_equal(found->tool, "pytest"))
        return "";
    return strstr(setup, "uv sync") ? "uv run " : strstr(setup, "poetry install") ? "poetry run " : "";
}

void draft_files(json_t *draft, Repo *repo, const ObjectId *commit) {
    json_t *checks = json_object_get(draft, "checks");
    SCOPED(strings_release) Strings installs = {0}, usual = {0};
    bool needed[COUNT_OF(ecosystems)];

    json_to_strings(json_object_get(draft, "installs"), &installs);
    json_object_del(draft, "installs");
    for (size_t i = 0; i < COUNT_OF(ecosystems); i++)
        needed[i] = ecosystem_read(&ecosystems[i], repo, commit, &usual);
    const Strings *steps = installs.count > 0 ? &installs : &usual;
    SCOPED(memory_release) char *setup = steps->count > 0 ? script_sequence(steps) : xstrdup("");
    if (*setup)
        json_set_text(draft, "setup", setup);

    const Detection *found = json_array_size(checks) == 0 ? detect_check(repo, commit, "") : NULL;
    if (found)
        json_array_append_new(checks, json_pack("{s:s, s:s+, s:s}", "name", "check", "run", runner_for(found, setup),
                                                found->run, "from", found->file));
    for (size_t i = 0; i < COUNT_OF(ecosystems); i++) {
        FOR_EACH_ITEM (check, checks)
            needed[i] |= ci_mentions(json_get_text(check, "run"), ecosystems[i].tools);
        if (needed[i] || ci_mentions(setup, ecosystems[i].tools))
            json_array_append_new(json_object_get(draft, "network"), json_string(ecosystems[i].preset));
    }
}
