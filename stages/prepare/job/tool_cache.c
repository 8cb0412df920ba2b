/*     tools/NAME       an installation; the folder's time is that of its last use
 *     tools/.draft     one on its way in
 *     tool-names/HASH  the NAME that a request last stood for
 *     micromamba/      its index and downloads
 *
 * Whoever installs holds the lock on tools/. An installation comes by one rename. */
#include "stages/prepare/job/tool_cache.h"

#include <stdio.h>
#include <time.h>

#include "base/fs.h"
#include "base/process.h"
#include "base/quantity.h"
#include "base/state.h"
#include "base/text.h"
#include "git/survey.h"
#include "stages/ci/ci.h"
#include "stages/common/interrupt.h"
#include "stages/common/job_events.h"
#include "stages/common/pattern.h"

#define INSTALL_TIMEOUT_USEC (20 * USEC_PER_MINUTE)
#define DRAFT ".draft"
enum { DAY = 86400, NAME_DAYS = 7, UNUSED_DAYS = 30, TOOL_LIMIT = 100, ROOMY_COUNT = 40 };

typedef struct Install {
    const char *tool, *asked;
    const json_t *data, *variant;
    time_t when; /* Nothing later counts. */
    bool dated;
    char *cache, *draft, *name;
    int cache_fd;
} Install;

static void install_release(Install *install) {
    free(install->cache);
    free(install->draft);
    free(install->name);
    fd_release(&install->cache_fd);
}

char *version_spec(const char *asked) {
    static const char *const rewrites[][2] = {
        {"^\\s++|\\s++$|(?<![\\w.])(?:v|go)(?=\\d)|(?:\\.[xX*])++", ""},
        {"^(?:latest|stable|[xX])$", "*"},
        {"(?<=[<>=])\\s++", ""},
        {"\\s*+\\|\\|\\s*+", "|"},
        {"\\s*+,\\s*+|\\s++", ","},
        {"\\^(\\d++)[\\d.]*+|~(\\d++(?:\\.\\d++)?)[\\d.]*+", "$1$2"},
        {"(?<![^|,])(?:==?)?(\\d[\\d.]*+)(?![^|,])", "$1.*"},
    };
    SCOPED(memory_release) char *spec = xstrndup(asked, 100);

    for (size_t i = 0; i < COUNT_OF(rewrites); i++)
        pattern_replace(pattern_of(rewrites[i][0]), rewrites[i][1], &spec);
    return MATCHES("^[\\d.*<>=!~,|]++\\z", spec, NULL) ? MOVE(spec) : NULL;
}

/* 'ret_output' may be NULL. */
static int installer_run(const Strings *argv, const char *const *env, Buffer *ret_output, Error *err) {
    SCOPED(process_result_release) ProcessResult result = {0};
    ProcessRun run = {.process = {(const char *const *) argv->items, env, "/"},
                      .timeout_usec = INSTALL_TIMEOUT_USEC,
                      .output_limit = ret_output ? 64 * MIB : 0,
                      .tether = true};

    int r = interrupt_check(err);
    if (r < 0 || (r = process_run(&run, &result, err)) < 0)
        return r == -ENOENT ? error_set(err, r, "%s is not installed", argv->items[0]) : r;
    if (result.timed_out)
        return error_set(err, -ETIMEDOUT, "%s took more than %s", argv->items[0],
                         duration_text(INSTALL_TIMEOUT_USEC).text);
    SCOPED(memory_release) char *line = text_last_line(buffer_text(&result.log), result.log.size);
    if (result.status != 0)
        return error_set(err, -EIO, "%s failed: %s", argv->items[0], line);
    if (ret_output)
        *ret_output = MOVE(result.output);
    return 0;
}

static int micromamba_run(const char *words, const Strings *operands, Buffer *ret_output, Error *err) {
    SCOPED(memory_release) char *root = NULL;
    SCOPED(strings_release) Strings argv = {0};

    int r = state_cache_folder("micromamba", &root, err);
    if (r < 0)
        return r;
    SCOPED(memory_release)
    char *prefix = xformat("MAMBA_ROOT_PREFIX=%s", root), *store = xformat("CONDA_PKGS_DIRS=%s/pkgs", root);
    SCOPED(memory_release) char *cache = xformat("XDG_CACHE_HOME=%s", root);
    strings_add(&argv, "micromamba");
    strings_split(&argv, words, strlen(words), ' ');
    strings_extend(&argv, operands);
    return installer_run(&argv,
                         (const char *[]){prefix, store, cache, "MAMBA_REGISTER_ENVS=false", "CONDA_PREFIX", NULL},
                         ret_output, err);
}

static int version_compare_falling(const void *a, const void *b) {
    return strverscmp(*(char *const *) b, *(char *const *) a);
}

/* The newest of the versions that existed at the time, and that the variant admits. The caller frees it. */
static char *version_choose(const Install *install, const json_t *packages) {
    const char *series_pattern = json_get_text(install->variant, "series");
    SCOPED(json_release) json_t *ripe = json_object();
    SCOPED(strings_release) Strings versions = {0}, passed = {0};

    FOR_EACH_ITEM (package, packages) {
        const char *version = json_get_label(package, "version");
        SCOPED(strings_release) Strings series = {0};
        if (!MATCHES("^\\d[\\d.]*+\\z", version, NULL) || json_get_int(package, "timestamp") > install->when)
            continue;
        strings_add(&versions, version);
        match_all_in(series_pattern ?: ".+", version, &series);
        if (series.count > 0 &&
            json_get_int(package, "timestamp") + atoi(json_get_text(install->variant, "days") ?: "0") * (int64_t) DAY <=
                install->when)
            json_object_set_new(ripe, series.items[0], json_true());
    }
    if (versions.count > 0)
        qsort(versions.items, versions.count, sizeof(char *), version_compare_falling);
    FOR_EACH_STRING (version, &versions) {
        SCOPED(strings_release) Strings series = {0};
        match_all_in(series_pattern ?: ".+", version, &series);
        if (series.count == 0 || !json_object_get(ripe, series.items[0]) || strings_contain(&passed, series.items[0]))
            continue;
        if (passed.count == strtoul(json_get_label(install->variant, "back"), NULL, 10))
            return xstrdup(version);
        strings_add(&passed, series.items[0]);
    }
    return NULL;
}

/* The caller frees it. */
static char *variant_spec(Install *install) {
    SCOPED(memory_release) char *version = xstrdup(install->asked);

    FOR_EACH_ITEM (variant, json_object_get(install->data, "variants"))
        if (!install->variant && match_text(json_get_label(variant, "is"), version)) {
            install->variant = variant;
            pattern_replace(pattern_of(json_get_label(variant, "is")), json_get_text(variant, "version") ?: "*",
                            &version);
        }
    return version_spec(version);
}

static bool is_installed(const Install *install) {
    return faccessat(install->cache_fd, install->name, F_OK, 0) == 0;
}

static int conda_install(Install *install, Error *err) {
    const char *package = json_get_label(install->data, "package");
    SCOPED(memory_release) char *spec = variant_spec(install);
    SCOPED(strings_release) Strings query = {0}, operands = {0};
    SCOPED(buffer_release) Buffer output = {0};

    if (!spec)
        return error_set(err, -EINVAL, "darn knows no such form of a version");
    strings_adopt(&query, xformat("%s %s", package, spec));
    int r = micromamba_run("search --json --override-channels -c conda-forge", &query, &output, err);
    if (r < 0)
        return r;
    SCOPED(json_release) json_t *answer = json_loads(buffer_text(&output), 0, NULL);
    SCOPED(memory_release)
    char *version = version_choose(install, json_object_get(json_object_get(answer, "result"), "pkgs"));
    if (!version)
        return error_set(err, -ESRCH, "conda-forge %s no such version", install->dated ? "then had" : "has");

    const json_t *with = json_object_get(install->variant, "with");
    SCOPED(memory_release) char *flavour = json_dumps(with, JSON_COMPACT);
    install->name =
        xformat("%s-%s%s%.6s", install->tool, version, with ? "-" : "", with ? text_digest(flavour).hex : "");
    if (is_installed(install))
        return 0;
    job_note("Installing %s %s from conda-forge.", install->tool, version);
    strings_adopt(&operands, xformat("--prefix=%s", install->draft));
    strings_adopt(&operands, xformat("--relocate-prefix=" TOOLS_INSIDE "/%s", install->name));
    strings_adopt(&operands, xformat("%s (%s),<=%s", package, spec, version));
    json_to_strings(with ?: json_object_get(install->data, "with"), &operands);
    r = micromamba_run("create --yes --quiet --override-channels -c conda-forge", &operands, NULL, err);
    (void) micromamba_run("clean --yes --tarballs --packages", &(Strings){0}, NULL,
                          IGNORE_ERROR("it only costs space"));
    return r;
}

/* Rust 1.1 came out on 2015-06-25, and another has every six weeks since. The caller frees the channel. */
static char *rust_channel(const Install *install) {
    time_t yesterday = install->when - DAY;
    long minor = 1 + (long) (install->when - 1435190400) / (42L * DAY);
    char day[16];
    Match match;

    strftime(day, sizeof day, "%F", gmtime_r(&yesterday, &(struct tm){0}));
    if (MATCHES("^stable minus (\\d{1,2}) releases?$", install->asked, &match))
        return xformat("1.%ld", minor - strtol(match.group[1], NULL, 10));
    if (install->dated && text_equal(install->asked, "stable"))
        return xformat("1.%ld", minor);
    return install->dated && TEXT_IS_ANY(install->asked, "beta", "nightly") ? xformat("%s-%s", install->asked, day)
                                                                            : xstrdup(install->asked);
}

static int rustup_install(Install *install, Error *err) {
    static const char script[] =
        "rustup=$(command -v rustup) || { echo 'rustup is not installed' >&2; exit 1; }\n"
        "rustup -q toolchain install \"$1\" --no-self-update --profile minimal -c clippy,rustfmt &&\n"
        "    cp \"$rustup\" \"$RUSTUP_HOME/rustup\"";
    SCOPED(memory_release) char *channel = rust_channel(install), *home = xformat("RUSTUP_HOME=%s", install->draft);

    if (!MATCHES("^(?:1\\.[\\d.]++|stable|beta|nightly)[\\w.-]{0,40}\\z", channel, NULL))
        return error_set(err, -EINVAL, "darn knows no such form of a version");
    install->name = strpbrk(channel, "0123456789")
                        ? xformat("rust-%s", channel)
                        : xformat("rust-%s-%ld", channel, (long) install->when / (NAME_DAYS * (long) DAY));
    if (is_installed(install))
        return 0;
    job_note("Installing Rust %s with rustup.", channel);
    return installer_run(&(Strings){(char *[]){"sh", "-c", (char *) script, "sh", channel, NULL}, 5},
                         (const char *[]){home, "RUSTUP_TOOLCHAIN", NULL}, NULL, err);
}

static time_t age_of(int dir_fd, const char *path) {
    struct stat status = {0};

    (void) fstatat(dir_fd, path, &status, 0);
    return time(NULL) - status.st_mtime;
}

/* What was used within a day may be in a sandbox's hands. */
static int cache_prune(const Install *install, Error *err) {
    SCOPED(strings_release) Strings names = {0};

    int r = directory_list(install->cache_fd, ".", &names, err);
    size_t count = names.count;
    FOR_EACH_STRING (name, &names)
        if (r >= 0 && (text_equal(name, DRAFT) ||
                       age_of(install->cache_fd, name) > (time_t) DAY * (count > ROOMY_COUNT ? 1 : UNUSED_DAYS))) {
            (void) renameat(install->cache_fd, name, install->cache_fd, DRAFT);
            r = tree_remove(install->cache_fd, DRAFT, err);
            count--;
        }
    return r >= 0 && count >= TOOL_LIMIT
               ? error_set(err, -ENOSPC, "%d other toolchains were used within a day", TOOL_LIMIT)
               : r;
}

static int install_run(Install *install, const char *record, Error *err) {
    SCOPED(fd_release) int lock = directory_flock(AT_FDCWD, install->cache, LOCK_EX);

    int r = lock < 0 ? error_add(err, lock, "cannot lock '%s'", install->cache) : cache_prune(install, err);
    if (r >= 0)
        r = json_get_text(install->data, "package") ? conda_install(install, err) : rustup_install(install, err);
    if (r >= 0 && !is_installed(install) &&
        (syncfs(install->cache_fd) < 0 || renameat(install->cache_fd, DRAFT, install->cache_fd, install->name) < 0))
        r = error_add(err, -errno, "cannot keep it");
    (void) tree_remove(install->cache_fd, DRAFT, IGNORE_ERROR("the next installation removes it"));
    return r < 0 ? r : file_replace(AT_FDCWD, record, install->name, strlen(install->name), 0644, err);
}

int tool_get(const Project *project, const char *tool, const char *asked, char **ret_name, Error *err) {
    SCOPED(install_release)
    Install install = {
        tool,          asked, json_object_get(ci_data(CI_TOOLS), tool), .when = time(NULL), .dated = project->as_of,
        .cache_fd = -1};
    SCOPED(memory_release) char *names = NULL, *request = xformat("%s %s %s", tool, asked, project->as_of ?: "");
    SCOPED(buffer_release) Buffer known = {0};
    struct tm date = {0};

    if (project->as_of && strptime(project->as_of, "%Y-%m-%dT%H:%M:%S", &date))
        install.when = timegm(&date);
    int r = state_cache_folder("tools", &install.cache, err);
    if (r < 0 || (r = state_cache_folder("tool-names", &names, err)) < 0)
        return r;
    SCOPED(memory_release) char *record = xformat("%s/%s", names, text_digest(request).hex);
    install.draft = xformat("%s/" DRAFT, install.cache);
    install.cache_fd = open(install.cache, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    (void) file_read(AT_FDCWD, record, KIB, &known, IGNORE_ERROR("it was never asked for"));

    bool kept = known.size > 0 && utimensat(install.cache_fd, known.data, NULL, 0) == 0;
    if (project->offline)
        r = error_set(err, -ENETDOWN, "darn is offline");
    else
        r = kept && age_of(AT_FDCWD, record) < (time_t) NAME_DAYS * DAY ? -EEXIST : install_run(&install, record, err);
    if (r < 0 && (!kept || r == -EINTR))
        return r;
    *err = (Error){0};
    *ret_name = r < 0 ? buffer_take(&known) : MOVE(install.name);
    (void) utimensat(install.cache_fd, *ret_name, NULL, 0);
    return 0;
}
