#include "git/content/normal.h"

#include "base/fs.h"
#include "base/text.h"
#include "git/content/attributes.h"
#include "git/content/filters.h"
#include "git/content/lfs.h"
#include "git/objects.h"

static void paths_of(const Patch *patch, Strings *out) {
    for (size_t i = 0; i < patch->count; i++)
        strings_add(out, patch->files[i].path);
}

static int file_gather(void *patch, const char *path, const Entry *entry, Error *err) {
    Entry copy = S_ISREG(entry->mode) || entry->mode == ENTRY_LINK ? entry_copy(entry) : (Entry){0};

    (void) err;
    patch_add(patch, path, &(Entry){0}, &copy);
    return 0;
}

/* Those files of the commit's work tree, as a patch that adds them. */
static int work_tree_read(Repo *repo, const ContentSource *source, const ObjectId *commit, const Strings *paths,
                          Patch *out, Error *err) {
    ContentVisitor visitor = {.file = file_gather, .userdata = out, .only = paths};
    return paths->count > 0 ? content_visit(repo, source, NULL, commit, &visitor, err) : 0;
}

static bool is_in_submodule(const git_tree *tree, const char *path) {
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        SCOPED(memory_release) char *folder = xstrndup(path, (size_t) (slash - path));
        int mode = tree_find(tree, folder, NULL, IGNORE_ERROR("it is no submodule then"));
        if (mode != ENTRY_DIRECTORY)
            return mode == ENTRY_OTHER;
    }
    return false;
}

static void refusal_set(char **refusal, const char *path, const char *why) {
    if (!*refusal)
        *refusal = xformat("'%.300s' %s", path, why);
}

int normal_sift(Repo *repo, const ContentSource *source, const ObjectId *base, const WorkTree *work, Strings *paths,
                char **ret_refusal, Error *err) {
    SCOPED(strings_release) Strings inner = {0}, dropped = {0};
    SCOPED(tree_release) git_tree *tree = NULL;
    SCOPED(patch_release) Patch tracked = {0};
    bool raw = content_is_raw(repo, base);

    int r = commit_tree(repo, base, &tree, err);
    for (size_t i = 0; r >= 0 && i < paths->count; i++) {
        const char *path = paths->items[i], *git = strstr(path, "/.git/");
        SCOPED(memory_release) char *owner = git && raw ? xstrndup(path, (size_t) (git - path)) : NULL;
        bool inside = is_in_submodule(tree, path);

        if (inside || (owner && tree_find(tree, owner, NULL, IGNORE_ERROR("it is no folder then")) == ENTRY_DIRECTORY))
            strings_add(&dropped, path);
        if (inside && !git && !(work->harmless && strings_search(work->harmless, path)))
            strings_add(&inner, path);
    }
    if (r >= 0)
        r = work_tree_read(repo, source, base, &inner, &tracked, err);
    for (size_t i = 0; r >= 0 && i < tracked.count && !*ret_refusal; i++) {
        SCOPED(entry_release) Entry now = {0};
        if (work->read(work->userdata, tracked.files[i].path, &now, IGNORE_ERROR("it counts as changed")) < 0 ||
            !entry_equal(&now, &tracked.files[i].after))
            refusal_set(ret_refusal, tracked.files[i].path, "is in a submodule");
    }
    strings_subtract(paths, &dropped);
    return r;
}

/* Why git cannot be left to store such a file, to follow its name; or NULL. */
static const char *filter_objection(const char *filter) {
    return text_equal(filter, "lfs") ? "is kept in Git LFS"
           : crypt_is_filter(filter) ? "is encrypted by git-crypt"
                                     : NULL;
}

static void content_set(Entry *entry, const Entry *model) {
    buffer_release(&entry->content);
    buffer_append(&entry->content, buffer_text(&model->content), model->content.size);
}

static void patch_drop_unchanged(Patch *patch) {
    Patch kept = {0};

    for (size_t i = 0; i < patch->count; i++)
        patch_add(&kept, patch->files[i].path, &patch->files[i].before, &patch->files[i].after);
    patch_release(patch);
    *patch = kept;
}

/* A file that was not as git checks it out is its owner's to keep so, and stays as it was written. */
static int raw_normalise(const Attributes *attributes, Patch *patch, Error *err) {
    SCOPED(memory_release) Entry *copies = xalloc(patch->count * sizeof *copies);
    SCOPED(memory_release)
    Conversion *old = xalloc(patch->count * sizeof *old), *new = xalloc(patch->count * sizeof *new);
    size_t old_count = 0, new_count = 0;

    for (size_t i = 0; i < patch->count; i++) {
        const FileRules *rules = attributes_at(attributes, i);
        copies[i] = entry_copy(&patch->files[i].before);
        if (rules->on_add && !rules->filter && S_ISREG(copies[i].mode))
            old[old_count++] = (Conversion){.path = patch->files[i].path, .file = &copies[i]};
    }
    int r = attributes_add(attributes, old, old_count, err);
    if (r >= 0)
        r = attributes_check_out(attributes, old, old_count, err);
    for (size_t i = 0; i < patch->count; i++) {
        const FileRules *rules = attributes_at(attributes, i);
        PatchFile *file = &patch->files[i];
        if (rules->on_add && !rules->filter && S_ISREG(file->after.mode) && entry_equal(&copies[i], &file->before))
            new[new_count++] = (Conversion){.path = file->path, .file = &file->after};
        entry_release(&copies[i]);
    }
    if (r >= 0)
        r = attributes_add(attributes, new, new_count, err);
    return r < 0 ? r : attributes_check_out(attributes, new, new_count, err);
}

static int stored_normalise(Repo *repo, const ContentSource *source, const ObjectId *base, const Attributes *attributes,
                            Patch *patch, char **refusal, Error *err) {
    SCOPED(memory_release) Conversion *conversions = xalloc(patch->count * sizeof *conversions);
    SCOPED(strings_release) Strings converted = {0}, own = {0};
    SCOPED(patch_release) Patch pristine = {0};
    bool filtered = false;
    size_t count = 0;

    for (size_t i = 0; i < patch->count; i++) {
        const FileRules *rules = attributes_at(attributes, i);
        filtered |= rules->filter != NULL;
        if ((rules->on_checkout || rules->filter) && S_ISREG(patch->files[i].after.mode))
            strings_add(&converted, patch->files[i].path);
    }
    int r = work_tree_read(repo, source, base, &converted, &pristine, err);
    if (r >= 0 && filtered)
        r = attributes_own_filters(&own, err);

    for (size_t i = 0; r >= 0 && i < patch->count; i++) {
        PatchFile *file = &patch->files[i];
        const PatchFile *was = patch_find(&pristine, file->path);
        const FileRules *rules = attributes_at(attributes, i);
        const char *filter = rules->filter && strings_search(&own, rules->filter) ? rules->filter : NULL;
        const char *objection = filter_objection(rules->filter);

        if (!objection && rules->filter && (filter ? source->untrusted : *source->supplement.hex))
            objection = "has a filter that cannot be run here";
        if (!S_ISREG(file->after.mode))
            continue;
        if (was && S_ISREG(was->after.mode) && buffer_equal(&was->after.content, &file->after.content)) {
            content_set(&file->after, &file->before);
        } else if (objection) {
            refusal_set(refusal, file->path, objection);
            entry_release(&file->after);
            file->after = entry_copy(&file->before);
        } else if (rules->on_add || filter) {
            conversions[count++] = (Conversion){file->path, &file->after, &file->before, filter};
        }
    }
    return r < 0 ? r : attributes_add(attributes, conversions, count, err);
}

int normal_patch(Repo *repo, const ContentSource *source, const ObjectId *base, Patch *patch, char **ret_refusal,
                 Error *err) {
    SCOPED(attributes_release) Attributes attributes = {0};
    SCOPED(strings_release) Strings paths = {0};
    Error cause = {0};

    paths_of(patch, &paths);
    int r = attributes_read(repo, base, patch, &paths, &attributes, err);
    if (r < 0 || patch->count == 0)
        return r;
    r = content_is_raw(repo, base) ? raw_normalise(&attributes, patch, &cause)
                                   : stored_normalise(repo, source, base, &attributes, patch, ret_refusal, &cause);
    if (r == -EPROTO) {
        patch_release(patch);
        *ret_refusal = *ret_refusal ?: xformat("git would not add it: %.500s", cause.message);
        return 0;
    }
    patch_drop_unchanged(patch);
    return r < 0 ? error_set(err, r, "%s", cause.message) : 0;
}

int normal_patch_local(Repo *repo, const ObjectId *base, Patch *patch, Error *err) {
    SCOPED(attributes_release) Attributes attributes = {0};
    SCOPED(strings_release) Strings paths = {0};

    paths_of(patch, &paths);
    int r = attributes_read_local(repo, base, base, patch, &paths, &attributes, err);
    if (r >= 0 && patch->count > 0)
        r = raw_normalise(&attributes, patch, err);
    patch_drop_unchanged(patch);
    return r;
}

int normal_patch_from_raw(Repo *repo, const ObjectId *base, const Patch *patch, Patch *out, Error *err) {
    SCOPED(memory_release) Conversion *conversions = xalloc(patch->count * sizeof *conversions);
    SCOPED(attributes_release) Attributes attributes = {0};
    SCOPED(strings_release) Strings paths = {0};

    for (size_t i = 0; i < patch->count; i++) {
        Entry before = entry_copy(&patch->files[i].before), after = entry_copy(&patch->files[i].after);
        patch_add(out, patch->files[i].path, &before, &after);
    }
    if (!content_is_raw(repo, base))
        return 0;
    paths_of(out, &paths);
    int r = attributes_read_local(repo, base, base, out, &paths, &attributes, err);
    for (size_t i = 0; r >= 0 && i < out->count; i++) {
        const char *objection = filter_objection(attributes_at(&attributes, i)->filter);
        if (objection)
            return error_set(err, -EINVAL, "'%.300s' %s, so a patch cannot carry it", out->files[i].path, objection);
    }
    for (int side = 0; r >= 0 && side < 2; side++) {
        size_t count = 0;
        for (size_t i = 0; i < out->count; i++) {
            Entry *file = side == 0 ? &out->files[i].before : &out->files[i].after;
            if (attributes_at(&attributes, i)->on_add && S_ISREG(file->mode))
                conversions[count++] = (Conversion){.path = out->files[i].path, .file = file};
        }
        r = attributes_add(&attributes, conversions, count, err);
    }
    patch_drop_unchanged(out);
    return r;
}

int normal_patch_for_checkout(Repo *repo, const ContentSource *source, const ObjectId *base, const ObjectId *head,
                              Patch *ret_patch, Error *err) {
    SCOPED(patch_release) Patch patch = {0}, old = {0}, new = {0};
    SCOPED(strings_release) Strings paths = {0};

    int r = patch_between(repo, base, head, &patch, err);
    paths_of(&patch, &paths);
    if (r >= 0)
        r = work_tree_read(repo, source, base, &paths, &old, err);
    if (r >= 0)
        r = work_tree_read(repo, source, head, &paths, &new, err);
    if (r < 0)
        return r;
    for (size_t i = 0; i < patch.count; i++) {
        const PatchFile *before = patch_find(&old, patch.files[i].path), *after = patch_find(&new, patch.files[i].path);
        if (before)
            content_set(&patch.files[i].before, &before->after);
        if (after)
            content_set(&patch.files[i].after, &after->after);
    }
    patch_drop_unchanged(&patch);
    *ret_patch = MOVE(patch);
    return 0;
}

int normal_refusal(Repo *repo, const ObjectId *base, const Patch *patch, char **ret_refusal, Error *err) {
    SCOPED(attributes_release) Attributes attributes = {0};
    SCOPED(strings_release) Strings paths = {0};

    if (content_is_raw(repo, base))
        return 0;
    paths_of(patch, &paths);
    int r = attributes_read(repo, base, NULL, &paths, &attributes, err);
    for (size_t i = 0; r >= 0 && i < patch->count; i++) {
        const PatchFile *file = &patch->files[i];
        const char *filter = attributes_at(&attributes, i)->filter, *objection = filter_objection(filter);
        LfsPointer pointer;

        if (objection && S_ISREG(file->after.mode) && !buffer_equal(&file->before.content, &file->after.content) &&
            !(crypt_is_filter(filter) ? crypt_is_encrypted(&file->after.content)
                                      : lfs_pointer_parse(&file->after.content, &pointer)))
            refusal_set(ret_refusal, file->path, objection);
    }
    return r;
}

int normal_drop_brought(Repo *repo, const ObjectId *stored, const ObjectId *raw, Strings *paths, Error *err) {
    SCOPED(attributes_release) Attributes attributes = {0};
    SCOPED(tree_release) git_tree *tree = NULL;
    SCOPED(strings_release) Strings dropped = {0};

    int r = commit_tree(repo, stored, &tree, err);
    if (r >= 0)
        r = attributes_read_local(repo, stored, raw, NULL, paths, &attributes, err);
    for (size_t i = 0; r >= 0 && i < paths->count; i++)
        if (attributes_at(&attributes, i)->filter || is_in_submodule(tree, paths->items[i]))
            strings_add(&dropped, paths->items[i]);
    strings_subtract(paths, &dropped);
    return r;
}

int normal_side_check_out(Repo *repo, const ObjectId *stored, const ObjectId *raw, bool is_after, Patch *patch,
                          Error *err) {
    SCOPED(memory_release) Conversion *conversions = xalloc(patch->count * sizeof *conversions);
    SCOPED(attributes_release) Attributes attributes = {0};
    SCOPED(strings_release) Strings paths = {0};
    size_t count = 0;

    paths_of(patch, &paths);
    int r = attributes_read_local(repo, stored, raw, NULL, &paths, &attributes, err);
    for (size_t i = 0; i < patch->count; i++) {
        Entry *file = is_after ? &patch->files[i].after : &patch->files[i].before;
        const Entry *own = is_after ? &patch->files[i].before : &patch->files[i].after;
        /* The rule for line ends may be newer than the checkout's file. */
        bool has_lf = attributes_at(&attributes, i)->only_crlf && S_ISREG(own->mode) &&
                      !memchr(buffer_text(&own->content), '\r', own->content.size);
        if (attributes_at(&attributes, i)->on_checkout && S_ISREG(file->mode) && !has_lf)
            conversions[count++] = (Conversion){.path = patch->files[i].path, .file = file};
    }
    if (r >= 0)
        r = attributes_check_out(&attributes, conversions, count, err);
    patch_drop_unchanged(patch);
    return r;
}

bool normal_is_stand_in(const Entry *file) {
    return crypt_is_encrypted(&file->content) || lfs_pointer_parse(&file->content, &(LfsPointer){0});
}
