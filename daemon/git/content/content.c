#include "git/content/content.h"

#include "base/fs.h"
#include "base/text.h"
#include "git/checkout/checkout.h"
#include "git/checkout/listing.h"
#include "git/content/filters.h"
#include "git/content/modules.h"
#include "git/objects.h"

static bool rules_convert(const FileRules *rules) {
    return rules->on_checkout || rules->filter;
}

int content_is_converted(Repo *repo, const ObjectId *commit, Error *err) {
    SCOPED(tree_changes_release) TreeChanges all = {0};

    int r = tree_changes(repo, NULL, commit, &all, err);
    for (size_t i = 0; r == 0 && i < all.paths.count; i++) {
        const TreeEdit *file = &all.edits[i];
        SCOPED(entry_release) Entry rules = {0};
        if (file->mode == ENTRY_OTHER)
            return 1;
        if (text_equal(path_name(file->path), ".gitattributes") &&
            (r = blob_read(repo, &file->oid, file->mode, FILE_SIZE_LIMIT, &rules, err)) >= 0)
            r = attributes_may_convert(&rules.content);
    }
    return r;
}

bool content_may_be_secret(const ContentSource *source) {
    SCOPED(strings_release) Strings names = {0};

    if (source->crypt_key || attributes_own_filters(&names, IGNORE_ERROR("then it may be")) < 0)
        return true;
    FOR_EACH_STRING (name, &names)
        if (!text_equal(name, "lfs") && !crypt_is_filter(name))
            return true;
    return false;
}

/* One repository's way from one commit to another. */
typedef struct Step {
    const Level *level;
    const ObjectId *from, *to;
    bool was_raw, raw;
    bool new_rules, new_modules; /* Files and submodules that did not change may still turn out differently. */
    TreeChanges changes, all;    /* 'all' is read only then. */
    Attributes before, after;
    Modules modules;
} Step;

static void step_release(Step *step) {
    tree_changes_release(&step->changes);
    tree_changes_release(&step->all);
    attributes_release(&step->before);
    attributes_release(&step->after);
    modules_release(&step->modules);
}

static int level_visit(const Level *level, const ObjectId *from, const ObjectId *to, Error *err);

static int entry_visit(const Level *level, const char *path, const Entry *entry, Error *err) {
    SCOPED(memory_release) char *whole = level_path(level, path);
    return level->visitor->file ? level->visitor->file(level->visitor->userdata, whole, entry, err) : 0;
}

static int large_visit(const Level *level, const TreeEdit *edit, Error *err) {
    SCOPED(memory_release) char *whole = level_path(level, edit->path);
    SCOPED(fd_release) int fd = -1;

    int r = blob_open(level->repo, &edit->oid, edit->mode, level->top->path, &fd, err);
    return r < 0 ? error_add(err, r, "cannot read '%s'", edit->path)
                 : level->visitor->large(level->visitor->userdata, whole, fd, err);
}

/* The submodule's commit so far, if its files can be moved on from there; else "". */
static ObjectId module_start(const Step *step, const char *path, Repo *module) {
    SCOPED(tree_release) git_tree *tree = NULL;
    CommitInfo info;
    git_oid oid;

    if (!step->from || step->new_modules ||
        commit_tree(step->level->repo, step->from, &tree, IGNORE_ERROR("it is brought whole")) < 0 ||
        tree_find(tree, path, &oid, IGNORE_ERROR("it is brought whole")) != ENTRY_OTHER ||
        repo_commit(module, id_from_oid(&oid).hex, &info, IGNORE_ERROR("it is brought whole")) < 0)
        return (ObjectId){0};
    return info.id;
}

static int module_visit(const Step *step, const TreeEdit *link, Error *err) {
    const Level *level = step->level;
    const ContentVisitor *visitor = level->visitor;
    const Module *entry = modules_find(&step->modules, link->path);
    SCOPED(memory_release) char *folder = level_path(level, link->path);
    SCOPED(memory_release) char *address = entry ? module_address(level->address, entry->url) : NULL;
    SCOPED(repo_release) Repo *module = NULL;
    ObjectId commit = id_from_oid(&link->oid), start = {0};

    /* A clone, too, leaves it empty if .gitmodules does not list it. */
    int r = 0;
    if ((entry ? entry->skipped : step->raw) && visitor->left_out)
        visitor->left_out(visitor->userdata, folder);
    if (entry && !entry->skipped && !level_leaves_out(level, folder))
        r = level->depth < MODULE_DEPTH_LIMIT && ++*level->module_count <= MODULE_COUNT_LIMIT
                ? module_open(level->top, level->source, folder, address, &commit, &module, err)
                : error_set(err, -ELOOP, "the limit is %d submodules, %d deep", MODULE_COUNT_LIMIT, MODULE_DEPTH_LIMIT);
    if (r < 0)
        return error_add(err, r == -EINTR ? r : -EIO, "cannot bring the submodule '%s'", folder);

    if (module)
        start = module_start(step, link->path, module);
    /* A snapshot's files in it are removed already, and what the checkout ignores there stays. */
    if (step->from && !*start.hex && !(step->was_raw && module))
        r = entry_visit(level, link->path, &(Entry){0}, err);
    if (r >= 0 && !*start.hex)
        r = entry_visit(level, link->path, &(Entry){.mode = module ? ENTRY_DIRECTORY : ENTRY_OTHER}, err);
    if (r < 0 || !module)
        return r;

    Level inner = {level->top, module, level->source, visitor, folder, address, level->depth + 1, level->module_count};
    r = level_visit(&inner, *start.hex ? &start : NULL, &commit, err);
    return r < 0 || !visitor->module
               ? r
               : visitor->module(visitor->userdata, folder, module, *start.hex ? &start : NULL, &commit, err);
}

/* Whether the visitor wants the file, or something in the submodule. */
static bool edit_is_wanted(const Level *level, const TreeEdit *edit) {
    const Strings *only = level->visitor->only;

    if (!only)
        return true;
    SCOPED(memory_release) char *path = level_path(level, edit->path);
    if (edit->mode != ENTRY_OTHER)
        return strings_search(only, path);
    FOR_EACH_STRING (wanted, only)
        if (text_after(wanted, path) && wanted[strlen(path)] == '/')
            return true;
    return false;
}

static int step_read(Step *step, Error *err) {
    Repo *repo = step->level->repo;
    bool top = step->level->depth == 0;

    step->raw = top && content_is_raw(repo, step->to);
    step->was_raw = top && step->from && content_is_raw(repo, step->from);
    step->new_rules = step->new_modules = step->from && step->raw != step->was_raw;
    int r = tree_changes(repo, step->from, step->to, &step->changes, err);
    for (size_t i = 0; step->from && !step->raw && i < step->changes.paths.count; i++) {
        step->new_rules |= text_equal(path_name(step->changes.paths.items[i]), ".gitattributes");
        step->new_modules |= text_equal(step->changes.paths.items[i], ".gitmodules");
    }
    if (r >= 0 && (step->new_rules || step->new_modules))
        r = tree_changes(repo, NULL, step->to, &step->all, err);

    const TreeChanges *scope = step->all.edits ? &step->all : &step->changes;
    if (r >= 0 && step->new_rules && !step->was_raw)
        r = attributes_read(repo, step->from, NULL, &scope->paths, &step->before, err);
    if (r >= 0 && !step->raw)
        r = attributes_read(repo, step->to, NULL, &scope->paths, &step->after, err);

    bool has_module = false;
    for (size_t i = 0; i < scope->paths.count; i++)
        has_module |= scope->edits[i].mode == ENTRY_OTHER;
    return r >= 0 && has_module && !step->raw ? modules_read(repo, step->to, &step->modules, err) : r;
}

static int level_visit(const Level *level, const ObjectId *from, const ObjectId *to, Error *err) {
    SCOPED(step_release) Step step = {.level = level, .from = from, .to = to};
    SCOPED(memory_release) StoredFile *converted = NULL;
    size_t count = 0;

    int r = step_read(&step, err);
    for (size_t i = 0; r >= 0 && i < step.changes.paths.count; i++)
        if (step.changes.edits[i].mode == ENTRY_ABSENT && edit_is_wanted(level, &step.changes.edits[i]))
            r = entry_visit(level, step.changes.edits[i].path, &(Entry){0}, err);

    const TreeChanges *scope = step.all.edits ? &step.all : &step.changes;
    for (size_t i = 0; r >= 0 && i < scope->paths.count; i++) {
        const TreeEdit *edit = &scope->edits[i];
        const FileRules *rules = attributes_at(&step.after, i);
        SCOPED(entry_release) Entry entry = {0};
        bool due = scope == &step.changes || strings_search(&step.changes.paths, edit->path) ||
                   (edit->mode == ENTRY_OTHER
                        ? step.new_modules
                        : step.new_rules && (rules_convert(rules) || rules_convert(attributes_at(&step.before, i))));

        if (!due || edit->mode == ENTRY_ABSENT || !edit_is_wanted(level, edit))
            continue;
        if (edit->mode == ENTRY_OTHER)
            r = module_visit(&step, edit, err);
        else if (S_ISREG(edit->mode) && rules_convert(rules))
            *ARRAY_PUSH(converted, count) = (StoredFile){edit->path, edit->mode, id_from_oid(&edit->oid), rules};
        else if (level->visitor->large && S_ISREG(edit->mode) && blob_is_large(level->repo, &edit->oid))
            r = large_visit(level, edit, err);
        else if (level->visitor->file &&
                 (r = blob_read(level->repo, &edit->oid, edit->mode, FILE_SIZE_LIMIT, &entry, err)) < 0)
            return error_add(err, r, "cannot read '%s'", edit->path);
        else
            r = entry_visit(level, edit->path, &entry, err);
    }
    return r < 0 || count == 0 ? r : filters_visit(level, to, &step.after, converted, count, err);
}

int content_visit(Repo *repo, const ContentSource *source, const ObjectId *from, const ObjectId *to,
                  const ContentVisitor *visitor, Error *err) {
    int r = level_visit(&(Level){repo, repo, source, visitor, "", source->remote, 0, &(size_t){0}}, from, to, err);
    return r < 0 ? r : 0;
}

/* Without the inode, which a copied or restored checkout does not keep. */
static bool is_as_staged(const ListedFile *file, const struct stat *status) {
    return file->stamp.modified_sec == (uint32_t) status->st_mtim.tv_sec &&
           file->stamp.modified_nsec == (uint32_t) status->st_mtim.tv_nsec &&
           file->stamp.size == (uint32_t) status->st_size;
}

static int staged_visit(Repo *repo, const ListedRepository *owner, const Listing *listing, const ObjectId *commit,
                        const ContentVisitor *visitor, Error *err) {
    SCOPED(memory_release) char *folder = xstrndup(owner->prefix, strlen(owner->prefix) - (*owner->prefix != '\0'));
    SCOPED(strings_release) Strings names = {0};
    SCOPED(buffer_release) Buffer questions = {0};
    SCOPED(tree_release) git_tree *tree = NULL;
    GitCall call = view_call(&owner->view, WORDS("check-attr", "-z", "--stdin", "filter"));

    int r = view_list(&owner->view, WORDS("ls-files", "-z", "--", ".", ":(exclude,attr:!filter)"), &names, err);
    if (r < 0 || names.count == 0)
        return r;
    strings_pack(&names, &questions);
    call.input = &questions;
    strings_release(&names);
    r = program_split(&call, '\0', &names, err);
    if (r >= 0)
        r = commit_tree(repo, commit, &tree, err);

    /* Each answer is a path, "filter" and its name. */
    for (size_t i = 0; r >= 0 && i + 2 < names.count; i += 3) {
        SCOPED(memory_release) char *path = xformat("%s%s", owner->prefix, names.items[i]);
        SCOPED(memory_release) char *on_disk = xformat("%s/%s", owner->view.top, names.items[i]);
        const ListedFile *file = listing_find(listing, path);
        struct stat status;
        git_oid oid;

        if (!file || !*file->staged.hex || text_equal(names.items[i + 2], "unset") || lstat(on_disk, &status) < 0 ||
            !is_as_staged(file, &status) || (r = tree_find(tree, path, &oid, err)) <= 0 || !S_ISREG(r))
            continue;
        FilteredFile pair = {folder, path, names.items[i + 2], file->staged, id_from_oid(&oid)};
        r = visitor->filtered(visitor->userdata, &pair, NULL, err);
    }
    return r;
}

int content_visit_checkout(Repo *repo, const char *top, const ObjectId *commit, const ContentVisitor *visitor,
                           Error *err) {
    SCOPED(checkout_release) Checkout checkout = {.top = xstrdup(top), .managed = true};
    SCOPED(listing_release) Listing listing = {0};

    int r = listing_read(&checkout, &listing, err);
    for (size_t i = 0; r >= 0 && i < listing.repository_count; i++) {
        const ListedRepository *owner = &listing.repositories[i];
        SCOPED(repo_release) Repo *module = NULL;
        SCOPED(memory_release) char *head = NULL, *folder = xstrndup(owner->prefix, strlen(owner->prefix) - (i > 0));
        CommitInfo info;

        if (!owner->view.git_dir)
            continue;
        if (i > 0 && (r = view_head(&owner->view, &head, err)) >= 0 && head && id_is_valid(head))
            r = module_borrow(repo, owner->view.top, &module, err);
        if (r >= 0 && module && (r = repo_commit(module, head, &info, err)) >= 0)
            r = visitor->module(visitor->userdata, folder, module, NULL, &info.id, err);
        if (r >= 0 && (i == 0 || module))
            r = staged_visit(repo, owner, &listing, commit, visitor, err);
    }
    return r < 0 ? r : 0;
}
