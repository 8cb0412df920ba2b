/* Comparing and editing trees at a cost that follows the change. Git orders a folder as if its name ended in '/',
 * which is also the order of whole paths under strcmp(), so both are one pass over two sorted lists. */
#include <limits.h>

#include "git/objects.h"

/* A few small trees that name each other can stand for billions of files. */
#define ENTRY_LIMIT 5000000

typedef struct Name {
    const char *text; /* NULL comes after every name. */
    size_t length;
    bool folder;
} Name;

static const git_tree_entry *entry_at(const git_tree *tree, size_t index) {
    return tree ? git_tree_entry_byindex(tree, index) : NULL;
}

static Name entry_name(const git_tree_entry *entry) {
    if (!entry)
        return (Name){0};
    const char *text = git_tree_entry_name(entry);
    return (Name){text, strlen(text), git_tree_entry_filemode(entry) == GIT_FILEMODE_TREE};
}

static int name_byte(Name name, size_t index) {
    return index < name.length ? (unsigned char) name.text[index] : name.folder ? '/' : 0;
}

static int name_compare(Name a, Name b) {
    if (!a.text || !b.text)
        return !a.text - !b.text;
    size_t shared = a.length < b.length ? a.length : b.length;
    return memcmp(a.text, b.text, shared) ?: name_byte(a, shared) - name_byte(b, shared);
}

static int subtree_open(Repo *repo, const git_tree_entry *entry, git_tree **ret_tree, Error *err) {
    if (entry && git_tree_lookup(ret_tree, repo->git, git_tree_entry_id(entry)) < 0)
        return library_error(err, "cannot read a commit's files");
    return 0;
}

int tree_find(const git_tree *tree, const char *path, git_oid *ret_oid, Error *err) {
    git_tree_entry *entry = NULL;

    int r = git_tree_entry_bypath(&entry, tree, path);
    if (r < 0)
        return r == GIT_ENOTFOUND ? ENTRY_ABSENT : library_error(err, "cannot read a commit's files");
    int mode = git_tree_entry_filemode(entry);
    if (ret_oid)
        *ret_oid = *git_tree_entry_id(entry);
    git_tree_entry_free(entry);
    return mode;
}

typedef struct Comparison {
    Repo *repo;
    TreeChanges *changes;
    size_t steps;
    char path[PATH_MAX];
} Comparison;

static int trees_compare(Comparison *comparison, const git_tree *from, const git_tree *to, size_t offset, Error *err);

static int entries_compare(Comparison *comparison, const git_tree_entry *from, const git_tree_entry *to, size_t offset,
                           Error *err) {
    if (from && to && git_oid_equal(git_tree_entry_id(from), git_tree_entry_id(to)) &&
        git_tree_entry_filemode(from) == git_tree_entry_filemode(to))
        return 0;

    Name name = entry_name(to ?: from);
    if (++comparison->steps > ENTRY_LIMIT)
        return error_set(err, -EINVAL, "the commit has more than %d files", ENTRY_LIMIT);
    if (!name.text || offset + name.length + 1 >= PATH_MAX)
        return error_set(err, -EINVAL, "the commit has a path of more than %d bytes", PATH_MAX - 2);
    memcpy(comparison->path + offset, name.text, name.length + 1);
    if (strchr(name.text, '/') || !repo_path_is_valid(name.text))
        return error_set(err, -EINVAL, "the commit has the forbidden path '%s'", comparison->path);

    if (!name.folder) {
        TreeChanges *changes = comparison->changes;
        size_t count = changes->paths.count;
        TreeEdit *change = ARRAY_PUSH(changes->edits, count);
        char *path = xstrdup(comparison->path);
        strings_adopt(&changes->paths, path);
        change->path = path;
        if (to) {
            change->mode = (EntryMode) git_tree_entry_filemode(to);
            change->oid = *git_tree_entry_id(to);
        }
        return 0;
    }

    SCOPED(tree_release) git_tree *from_tree = NULL, *to_tree = NULL;
    int r = subtree_open(comparison->repo, from, &from_tree, err);
    if (r >= 0)
        r = subtree_open(comparison->repo, to, &to_tree, err);
    comparison->path[offset + name.length] = '/';
    return r < 0 ? r : trees_compare(comparison, from_tree, to_tree, offset + name.length + 1, err);
}

static int trees_compare(Comparison *comparison, const git_tree *from, const git_tree *to, size_t offset, Error *err) {
    for (size_t i = 0, j = 0; entry_at(from, i) || entry_at(to, j);) {
        int order = name_compare(entry_name(entry_at(from, i)), entry_name(entry_at(to, j)));
        const git_tree_entry *old = order <= 0 ? entry_at(from, i++) : NULL;
        const git_tree_entry *new = order >= 0 ? entry_at(to, j++) : NULL;
        if (new &&name_compare(entry_name(new), entry_name(entry_at(to, j))) >= 0)
            return error_set(err, -EINVAL, "the commit lists '%s' twice or out of order", git_tree_entry_name(new));
        int r = entries_compare(comparison, old, new, offset, err);
        if (r < 0)
            return r;
    }
    return 0;
}

int tree_changes(Repo *repo, const ObjectId *from, const ObjectId *to, TreeChanges *ret_changes, Error *err) {
    SCOPED(tree_release) git_tree *from_tree = NULL, *to_tree = NULL;

    *ret_changes = (TreeChanges){0};
    int r = from ? commit_tree(repo, from, &from_tree, err) : 0;
    if (r >= 0)
        r = commit_tree(repo, to, &to_tree, err);
    return r < 0 ? r : trees_compare(&(Comparison){.repo = repo, .changes = ret_changes}, from_tree, to_tree, 0, err);
}

int repo_changes(Repo *repo, const ObjectId *from, const ObjectId *to, Strings *out_paths, Error *err) {
    SCOPED(tree_changes_release) TreeChanges changes = {0};

    int r = tree_changes(repo, from, to, &changes, err);
    for (size_t i = 0; r >= 0 && i < changes.paths.count; i++)
        strings_add(out_paths, changes.paths.items[i]);
    return r;
}

void tree_changes_release(TreeChanges *changes) {
    strings_release(&changes->paths);
    free(MOVE(changes->edits));
}

/* One tree object in the making. */
typedef struct Draft {
    Buffer bytes;
    Name *names;
    size_t count;
} Draft;

static void draft_release(Draft *draft) {
    buffer_release(&draft->bytes);
    free(draft->names);
}

static int names_order(const void *a, const void *b) {
    return name_compare(*(const Name *) a, *(const Name *) b);
}

static int draft_add(Draft *draft, Name name, unsigned mode, const git_oid *oid, Error *err) {
    Name as_file = {name.text, name.length, false};
    if (name.folder && draft->names && bsearch(&as_file, draft->names, draft->count, sizeof(Name), names_order))
        return error_set(err, -EDOM, "'%.*s' would be both a file and a folder", (int) name.length, name.text);

    *ARRAY_PUSH(draft->names, draft->count) = name;
    buffer_printf(&draft->bytes, "%o %.*s%c", mode, (int) name.length, name.text, '\0');
    buffer_append(&draft->bytes, oid->id, GIT_OID_RAWSZ);
    return 0;
}

static Name edit_name(const TreeEdit *edit, size_t offset) {
    const char *text = edit->path + offset;
    size_t length = strcspn(text, "/");
    return (Name){text, length, text[length] == '/'};
}

/* Returns the number of entries. Only the top is stored when it has none. */
static int folder_write(Repo *repo, const git_tree *base, const TreeEdit *edits, size_t count, size_t offset,
                        git_oid *ret_oid, Error *err) {
    SCOPED(draft_release) Draft draft = {0};
    int r = 0;

    for (size_t i = 0, j = 0; r >= 0 && (entry_at(base, i) || j < count);) {
        Name name = j < count ? edit_name(&edits[j], offset) : (Name){0};
        int order = name_compare(entry_name(entry_at(base, i)), name);
        const git_tree_entry *old = order <= 0 ? entry_at(base, i++) : NULL;

        if (order < 0) {
            r = draft_add(&draft, entry_name(old), git_tree_entry_filemode_raw(old), git_tree_entry_id(old), err);
        } else if (!name.folder) {
            r = edits[j].mode == ENTRY_ABSENT ? 0 : draft_add(&draft, name, edits[j].mode, &edits[j].oid, err);
            j++;
        } else {
            SCOPED(tree_release) git_tree *subtree = NULL;
            git_oid oid = {0};
            size_t first = j;
            while (j < count && name_compare(edit_name(&edits[j], offset), name) == 0)
                j++;
            r = subtree_open(repo, old, &subtree, err);
            if (r >= 0)
                r = folder_write(repo, subtree, edits + first, j - first, offset + name.length + 1,
                                 ret_oid ? &oid : NULL, err);
            if (r > 0)
                r = draft_add(&draft, name, ENTRY_DIRECTORY, &oid, err);
        }
    }
    if (r >= 0 && ret_oid && (draft.count > 0 || offset == 0))
        r = object_write(repo, GIT_OBJECT_TREE, buffer_text(&draft.bytes), draft.bytes.size, ret_oid, err);
    return r < 0 ? r : (int) draft.count;
}

int tree_write(Repo *repo, const git_tree *base, const TreeEdit *edits, size_t count, git_oid *ret_oid, Error *err) {
    int r = folder_write(repo, base, edits, count, 0, ret_oid, err);
    return r < 0 ? r : 0;
}

int repo_read(Repo *repo, const ObjectId *commit, const char *path, size_t limit, Entry *ret_entry, Error *err) {
    SCOPED(tree_release) git_tree *tree = NULL;
    git_oid oid;

    *ret_entry = (Entry){0};
    int r = commit_tree(repo, commit, &tree, err);
    if (r >= 0)
        r = tree_find(tree, path, &oid, err);
    if (r > 0)
        r = blob_read(repo, &oid, (EntryMode) r, limit, ret_entry, err);
    return r < 0 ? error_add(err, r, "cannot read '%s'", path) : 0;
}

void repo_folder_list(Repo *repo, const ObjectId *commit, const char *path, Strings *out) {
    SCOPED(tree_release) git_tree *top = NULL, *folder = NULL;
    git_tree_entry *entry = NULL;

    if (commit_tree(repo, commit, &top, IGNORE_ERROR("it then has no folder")) >= 0 &&
        git_tree_entry_bypath(&entry, top, path) == 0)
        (void) git_tree_lookup(&folder, git_tree_owner(top), git_tree_entry_id(entry));
    git_tree_entry_free(entry);
    for (size_t i = 0; folder && i < git_tree_entrycount(folder); i++)
        strings_add(out, git_tree_entry_name(git_tree_entry_byindex(folder, i)));
}
