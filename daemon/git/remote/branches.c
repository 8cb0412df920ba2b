#include "git/remote/branches.h"

#include "base/fs.h"
#include "base/ref.h"
#include "base/text.h"
#include "git/objects.h"

/* Adds {NAME: id} for each line of "ID PREFIXNAME". */
static void refs_parse(const char *text, const char *prefix, json_t *branches) {
    SCOPED(strings_release) Strings lines = {0};

    strings_split(&lines, text, strlen(text), '\n');
    FOR_EACH_STRING (line, &lines) {
        char *ref = strchr(line, ' ');
        if (!ref)
            continue;
        *ref++ = '\0';
        if (id_is_valid(line) && ref_is_valid(ref) && text_after(ref, prefix))
            json_set_text(branches, text_after(ref, prefix), line);
    }
}

int branches_read(Repo *repo, json_t *branches, Error *err) {
    SCOPED(buffer_release) Buffer text = {0};

    int r = program_run(REPO_CALL(repo, "for-each-ref", REF_LINES, BRANCHES_PREFIX), &text, err);
    refs_parse(buffer_text(&text), BRANCHES_PREFIX, branches);
    return r;
}

static int line_put(const char *git_dir, const char *folder, const char *name, const char *text, Error *err) {
    SCOPED(memory_release) char *path = xformat("%s%s", folder, name);
    SCOPED(memory_release) char *line = xformat("%s%s", text, *text && !text_ends_with(text, "\n") ? "\n" : "");

    return file_write_below(git_dir, path, line, strlen(line), 0644, err);
}

static int origin_write(const char *git_dir, const char *usual, const char *listing, Error *err) {
    SCOPED(memory_release) char *head = xformat("ref: " REF_BRANCH_PREFIX "%s", usual);
    SCOPED(memory_release) char *remote_head = xformat("ref: refs/remotes/origin/%s", usual);
    const char *const files[][2] = {
        {BRANCHES_ORIGIN "/HEAD", head},           {BRANCHES_ORIGIN "/packed-refs", listing},
        {BRANCHES_ORIGIN "/refs/.keep", ""},       {BRANCHES_ORIGIN "/objects/info/alternates", "../../objects"},
        {"refs/remotes/origin/HEAD", remote_head},
    };

    int r = 0;
    for (size_t i = 0; r >= 0 && i < COUNT_OF(files); i++)
        r = line_put(git_dir, "", files[i][0], files[i][1], err);
    return r;
}

int branches_export(Repo *repo, const BranchesExport *export, const char *git_dir, Strings *out_removed, Error *err) {
    SCOPED(json_release) json_t *now = json_object(), *before = json_object();
    SCOPED(buffer_release) Buffer listing = {0}, revisions = {0};
    SCOPED(memory_release) char *target = path_absolute(git_dir);
    const char *usual = text_after(export->usual, REF_BRANCH_PREFIX);

    int r = branches_read(repo, now, err);
    if (r < 0 || !usual || !json_object_get(now, usual))
        return r;
    refs_parse(export->listing, REF_BRANCH_PREFIX, before);
    FOR_EACH_PAIR (name, id, now) {
        buffer_printf(&listing, "%s " REF_BRANCH_PREFIX "%s\n", json_string_value(id), name);
        if (r < 0 || json_equal(id, json_object_get(before, name)))
            continue;
        r = line_put(target, "refs/remotes/origin/", name, json_string_value(id), err);
        if (!text_equal(json_string_value(id), export->have->hex))
            buffer_printf(&revisions, "%s\n", json_string_value(id));
    }
    bool packs = revisions.size > 0;
    FOR_EACH_PAIR (name, id, before) {
        if (!json_object_get(now, name))
            strings_adopt(out_removed, xformat("refs/remotes/origin/%s", name));
        if (packs && repo_has_commit(repo, json_string_value(id)))
            buffer_printf(&revisions, "^%s\n", json_string_value(id));
    }
    buffer_printf(&revisions, "^%s\n", export->have->hex);
    if (r >= 0 && packs)
        r = pack_export(repo, &revisions, target, err);
    if (r >= 0 && !text_equal(export->current, export->usual))
        r = line_put(target, REF_BRANCH_PREFIX, usual, json_get_label(now, usual), err);
    if (r >= 0 && !json_equal(now, before))
        r = origin_write(target, usual, buffer_text(&listing), err);
    return r < 0 ? error_add(err, r, "cannot export the remote's branches") : 0;
}

int branches_share(Repo *repo, const ObjectId *have, const char *current, const char *git_dir, Error *err) {
    SCOPED(json_release) json_t *branches = json_object();
    SCOPED(buffer_release) Buffer revisions = {0};
    SCOPED(memory_release) char *target = path_absolute(git_dir);

    int r = branches_read(repo, branches, err);
    buffer_printf(&revisions, "^%s\n", have->hex);
    FOR_EACH_PAIR (name, id, branches) {
        if (!text_equal(name, text_after(current, REF_BRANCH_PREFIX)) &&
            line_put(target, REF_BRANCH_PREFIX, name, json_string_value(id),
                     IGNORE_ERROR("the name collides with the current branch's")) >= 0)
            buffer_printf(&revisions, "%s\n", json_string_value(id));
    }
    return r < 0 ? r : pack_export(repo, &revisions, target, err);
}
