#include "stages/ci/ci.h"

#include <fnmatch.h>

#include "base/fs.h"
#include "base/text.h"
#include "stages/ci/reader.h"

enum { WORKFLOW_LIMIT = 256 };

/* Forgejo and Gitea run the first of these that exists. */
static const struct {
    const char *path, *forge;
} systems[] = {
    {".forgejo/workflows", "forgejo"},
    {".gitea/workflows", "gitea"},
    {".github/workflows", "github"},
    {".gitlab-ci.yml", "gitlab"},
};

static bool file_is_there(Repo *repo, const ObjectId *commit, const char *path) {
    SCOPED(entry_release) Entry entry = {0};
    return repo_read(repo, commit, path, 0, &entry, IGNORE_ERROR("a large file is there")) < 0 ||
           entry.mode != ENTRY_ABSENT;
}

const char *ci_unread_file(Repo *repo, const ObjectId *commit) {
    FOR_EACH_ITEM (path, json_object_get(ci_data(CI_COMMANDS), "unread_files"))
        if (file_is_there(repo, commit, json_string_value(path)))
            return json_string_value(path);
    return NULL;
}

static void files_list(const CiSource *source, const char *path, Strings *out) {
    SCOPED(strings_release) Strings names = {0};

    if (text_ends_with(path, ".yml")) {
        if (file_is_there(source->repo, source->commit, path))
            strings_add(out, path);
        return;
    }
    repo_folder_list(source->repo, source->commit, path, &names);
    FOR_EACH_STRING (name, &names)
        if (text_ends_with(name, ".yml") || text_ends_with(name, ".yaml"))
            strings_adopt(out, xformat("%s/%s", path, name));
}

/* A second system usually repeats the first. */
static const char *system_choose(const CiSource *source, Strings *ret_files) {
    const char *chosen = NULL;

    for (size_t i = 0; i < COUNT_OF(systems); i++) {
        SCOPED(strings_release) Strings files = {0};
        files_list(source, systems[i].path, &files);
        if (files.count == 0 || (chosen && !text_equal(source->forge, systems[i].forge)))
            continue;
        chosen = systems[i].forge;
        strings_release(ret_files);
        *ret_files = MOVE(files);
    }
    return chosen;
}

const char *ci_system_of(const CiSource *source) {
    SCOPED(strings_release) Strings files = {0};
    return system_choose(source, &files);
}

json_t *ci_jobs_read(const CiSource *source) {
    SCOPED(reader_release) CiReader reader = {source, json_array(), json_object(), .lines = json_object()};
    SCOPED(strings_release) Strings files = {0};
    SCOPED(json_release) json_t *seen = json_object();
    bool gitlab = text_equal(system_choose(source, &files), "gitlab");

    for (size_t i = 0; i < files.count && i < WORKFLOW_LIMIT; i++)
        (gitlab ? gitlab_read : workflow_read)(&reader, files.items[i]);
    if (files.count > WORKFLOW_LIMIT)
        job_set_aside(job_add(&reader, files.items[WORKFLOW_LIMIT], 1, "", "", path_name(files.items[WORKFLOW_LIMIT])),
                      CI_JOB_UNSUPPORTED, "darn reads at most %d workflows", WORKFLOW_LIMIT);

    /* Entries of a matrix may share a name. */
    FOR_EACH_ITEM (job, reader.jobs) {
        SCOPED(memory_release) char *key = xformat("%s %s", json_get_label(job, "group"), json_get_label(job, "name"));
        json_set_int(seen, key, json_get_int(seen, key) + 1);
        json_object_set_new(job, "key", json_sprintf("%s %d", key, (int) json_get_int(seen, key)));
    }
    return MOVE(reader.jobs);
}

bool ci_jobs_check(const json_t *jobs) {
    FOR_EACH_ITEM (item, jobs) {
        CiJob job = ci_job_read(item);
        if (!job.optional && job.role != CI_JOB_UNRELATED)
            return true;
    }
    return false;
}

/* What follows the job's title in a name that has a matrix entry: "test (3.12)", "test: [3.12]" or "test 2/4". */
static const char *entry_in(const CiJob *job, const char *name) {
    const char *rest = text_after(name, job->title);
    return rest && (text_after(rest, " (") || text_after(rest, ": [") || text_after(rest, " / ") ||
                    (*rest == ' ' && strchr(rest, '/') && !rest[strspn(rest, " /0123456789")]))
               ? rest
               : NULL;
}

/* Forges differ in the order of an entry's values, and in whether they show those that `include` adds. */
static bool entries_agree(const char *own, const char *given) {
    SCOPED(strings_release) Strings ours = {0}, theirs = {0};
    SCOPED(memory_release) char *a = xstrdup(own), *b = xstrdup(given);

    for (char *word, *rest = a; (word = strsep(&rest, ", ()"));)
        strings_add(&ours, word);
    for (char *word, *rest = b; (word = strsep(&rest, ", ()"));)
        strings_add(&theirs, word);
    strings_sort(&theirs);
    strings_subtract(&ours, &theirs);
    return ours.count == 0;
}

/* 0 if the name does not mean the job; else higher the more exactly it does. */
static int name_fit(const CiJob *job, const char *name) {
    const char *entry = entry_in(job, name), *own = entry_in(job, job->name);

    if (text_equal(name, job->name) || (text_ends_with(name, "...") && strncmp(name, job->name, strlen(name) - 3) == 0))
        return 4;
    if (strchr(name, '*') && fnmatch(name, job->name, 0) == 0)
        return 3;
    if (entry && own && entries_agree(own, entry))
        return 3;
    if (text_equal(name, job->title) || text_equal(name, job->id))
        return 2;
    return entry || text_after(text_after(job->name, name) ?: "", " / ");
}

void ci_jobs_named(const json_t *jobs, const char *name, const char *workflow, json_t *out) {
    SCOPED(json_release) json_t *found = json_array();
    int best = 1;

    FOR_EACH_ITEM (item, jobs) {
        CiJob job = ci_job_read(item);
        const char *inner = text_after(text_after(name, job.workflow) ?: "", " / ");
        int fit = name_fit(&job, name) ?: inner ? name_fit(&job, inner) : 0;
        if (fit > 0 && workflow && TEXT_IS_ANY(workflow, job.workflow, job.file, path_name(job.file)))
            fit += 10;
        if (fit > best)
            json_array_clear(found);
        if (fit >= best) {
            best = fit;
            json_array_append(found, item);
        }
    }
    json_array_extend(out, found);
}
