#include "git/content/filters.h"

#include "base/buffer.h"
#include "base/error.h"
#include "base/fs.h"
#include "base/process.h"
#include "base/text.h"
#include "git/content/lfs.h"
#include "git/objects.h"
#include "git/survey.h"

/* How much is in memory for one run of git. */
#define BATCH_SIZE (64 * MIB)

bool crypt_is_filter(const char *name) {
    return name && (text_equal(name, "git-crypt") || text_after(name, "git-crypt-"));
}

bool crypt_is_encrypted(const Buffer *blob) {
    static const char mark[] = "\0GITCRYPT";
    return blob->size >= sizeof mark && memcmp(blob->data, mark, sizeof mark) == 0;
}

/* Decrypts in place, with the first of the key files that fits. git-crypt's program does that on the host, so no key
 * goes anywhere else. */
static int crypt_decrypt(const Strings *keys, Buffer *blob, Error *err) {
    SCOPED(memory_release) char *reason = xstrdup("there is no key; set git_crypt_key_file");

    FOR_EACH_STRING (key, keys) {
        SCOPED(memory_release) char *option = xformat("--key-file=%s", key);
        SCOPED(process_result_release) ProcessResult result = {0};
        ProcessRun run = {.process = {.argv = WORDS("git-crypt", "smudge", option), .directory = "/"},
                          .input = blob,
                          .timeout_usec = 10 * USEC_PER_MINUTE,
                          .output_limit = FILE_SIZE_LIMIT};

        int r = process_run(&run, &result, err);
        if (r < 0)
            return r == -ENOENT ? error_set(err, -ENOEXEC, "git-crypt is not installed") : r;
        if (result.status == 0 && !result.timed_out) {
            buffer_release(blob);
            *blob = MOVE(result.output);
            return 0;
        }
        SCOPED(memory_release) char *said = text_last_line(buffer_text(&result.log), result.log.size);
        free(reason);
        reason = xformat("the key does not fit: %s", said);
    }
    return error_set(err, -ENOKEY, "%s", reason);
}

char *level_path(const Level *level, const char *path) {
    return xformat("%s%s%s", level->folder, *level->folder ? "/" : "", path);
}

bool level_leaves_out(const Level *level, const char *whole_path) {
    const ContentSource *source = level->source;

    if (!source->leaves_out || !source->leaves_out(source->leaves_out_userdata, whole_path))
        return false;
    if (level->visitor->left_out)
        level->visitor->left_out(level->visitor->userdata, whole_path);
    return true;
}

typedef struct Filters {
    const Level *level;
    LfsOwner lfs;
    char *lfs_store;
    Strings own, keys;
} Filters;

static void filters_release(Filters *filters) {
    free(filters->lfs_store);
    strings_release(&filters->own);
    strings_release(&filters->keys);
}

static int checkout_consult(Filters *filters, Error *err) {
    SCOPED(memory_release) char *folder = xformat("%s/%s", filters->level->source->checkout, filters->level->folder);
    SCOPED(memory_release) char *keys = NULL, *objects = NULL;
    SCOPED(strings_release) Strings names = {0};
    SCOPED(view_release) View view = {0};

    int r = view_open_objects(folder, &view, &objects, err);
    if (r < 0 || !objects)
        return r;
    r = view_git_path(&view, "git-crypt/keys", &keys, err);
    if (r >= 0 && access(keys, F_OK) == 0)
        r = directory_list(AT_FDCWD, keys, &names, err);
    if (r < 0)
        return r;
    filters->lfs.store = filters->lfs_store = xformat("%s/../lfs", objects);
    FOR_EACH_STRING (name, &names)
        strings_adopt(&filters->keys, xformat("%s/%s", keys, name));
    return 0;
}

static int blob_load(const Level *level, const StoredFile *file, size_t limit, Entry *ret_entry, Error *err) {
    git_oid oid = id_to_oid(&file->id);
    return blob_read(level->repo, &oid, file->mode, limit, ret_entry, err);
}

static int pointers_fetch(const Filters *filters, const StoredFile *files, size_t count, Error *err) {
    const ContentSource *source = filters->level->source;
    SCOPED(memory_release) LfsPointer *pointers = xalloc(count * sizeof *pointers);
    SCOPED(strings_release) Strings paths = {0};

    for (size_t i = 0; i < count; i++) {
        SCOPED(memory_release) char *path = level_path(filters->level, files[i].path);
        SCOPED(entry_release) Entry blob = {0};
        if (text_equal(files[i].rules->filter, "lfs") &&
            !(source->leaves_out && source->leaves_out(source->leaves_out_userdata, path)) &&
            blob_load(filters->level, &files[i], KIB, &blob, IGNORE_ERROR("its visit reports it")) >= 0 &&
            lfs_pointer_parse(&blob.content, &pointers[paths.count]) && !lfs_has(&filters->lfs, &pointers[paths.count]))
            strings_add(&paths, path);
    }
    int r = lfs_fetch(&filters->lfs, pointers, paths.count, err);
    for (size_t i = 0; r < 0 && i < paths.count; i++)
        if (!lfs_has(&filters->lfs, &pointers[i]))
            return error_add(err, r, "cannot bring the lfs file '%s'", paths.items[i]);
    return r;
}

static int filters_open(Filters *filters, const StoredFile *files, size_t count, Error *err) {
    const ContentSource *source = filters->level->source;
    bool any = false;

    for (size_t i = 0; i < count; i++)
        any |= files[i].rules->filter != NULL;
    if (!any || *source->supplement.hex)
        return 0;
    if (source->crypt_key)
        strings_add(&filters->keys, source->crypt_key);
    int r = attributes_own_filters(&filters->own, err);
    if (r >= 0 && source->checkout)
        r = checkout_consult(filters, err);
    return r < 0 ? r : pointers_fetch(filters, files, count, err);
}

typedef enum Filtering {
    FILTERING_NONE,
    FILTERING_DONE,
    FILTERING_BY_GIT, /* Git is to run the user's filter. */
} Filtering;

/* Returns a Filtering. A filter that nobody defined does nothing, as in any clone. */
static int filter_apply(const Filters *filters, const StoredFile *file, const char *path, Entry *entry, Error *err) {
    const Level *level = filters->level;
    const ContentSource *source = level->source;
    const char *name = file->rules->filter;
    bool lfs = text_equal(name, "lfs"), crypt = crypt_is_filter(name), carried = *source->supplement.hex;
    SCOPED(entry_release) Entry content = {0};
    LfsPointer pointer;

    bool applies = lfs     ? lfs_pointer_parse(&entry->content, &pointer)
                   : crypt ? crypt_is_encrypted(&entry->content)
                           : name && (carried || strings_search(&filters->own, name));
    if (!applies || level_leaves_out(level, path))
        return FILTERING_NONE;

    int r = 0;
    if (carried) {
        r = repo_read(level->top, &source->supplement, supplement_file_name(path, &file->id).hex, FILE_SIZE_LIMIT,
                      &content, err);
        if (r >= 0 && content.mode == ENTRY_ABSENT)
            return lfs || crypt ? error_set(err, -ENOENT, "darnd did not send its content") : FILTERING_NONE;
    } else if (lfs) {
        r = lfs_read(&filters->lfs, &pointer, &content.content, err);
    } else if (source->untrusted) {
        return error_set(err, -EPERM, "the commit is untrusted");
    } else if (!crypt) {
        return FILTERING_BY_GIT;
    } else if (filters->keys.count == 0 && source->checkout && !source->remote) {
        return FILTERING_NONE;
    } else {
        content = entry_copy(entry);
        r = crypt_decrypt(&filters->keys, &content.content, err);
    }
    if (r < 0)
        return r;
    buffer_release(&entry->content);
    entry->content = MOVE(content.content);
    return FILTERING_DONE;
}

static int file_visit(const Level *level, const StoredFile *file, bool filtered, const Entry *entry, Error *err) {
    const ContentVisitor *visitor = level->visitor;
    SCOPED(memory_release) char *path = level_path(level, file->path);

    int r = visitor->file ? visitor->file(visitor->userdata, path, entry, err) : 0;
    if (r < 0 || !filtered || !visitor->filtered)
        return r;
    ObjectId content = id_of_blob(buffer_text(&entry->content), entry->content.size);
    FilteredFile pair = {level->folder, path, file->rules->filter, file->id, content};
    return visitor->filtered(visitor->userdata, &pair, entry, err);
}

/* Visits the first files, as many as make a batch, and returns their number. */
static int batch_visit(const Filters *filters, const Attributes *attributes, const StoredFile *files, size_t count,
                       Error *err) {
    const Level *level = filters->level;
    SCOPED(memory_release) Entry *entries = xalloc(count * sizeof *entries);
    SCOPED(memory_release) Conversion *conversions = xalloc(count * sizeof *conversions);
    SCOPED(memory_release) bool *filtered = xalloc(count * sizeof *filtered);
    size_t taken = 0, converted = 0;
    int r = 0;

    for (size_t size = 0; r >= 0 && taken < count && size < BATCH_SIZE; size += entries[taken++].content.size) {
        const StoredFile *file = &files[taken];
        SCOPED(memory_release) char *path = level_path(level, file->path);

        if ((r = blob_load(level, file, FILE_SIZE_LIMIT, &entries[taken], err)) < 0)
            (void) error_add(err, r, "cannot read '%s'", path);
        else if ((r = filter_apply(filters, file, path, &entries[taken], err)) < 0)
            (void) error_add(err, r, "cannot bring the %s file '%s'", file->rules->filter, path);
        filtered[taken] = r > FILTERING_NONE;
        /* What LFS and git-crypt hold is the work tree's file as it was. */
        if (r == FILTERING_BY_GIT ||
            (r == FILTERING_NONE && file->rules->on_checkout && !crypt_is_encrypted(&entries[taken].content)))
            conversions[converted++] = (Conversion){
                .path = file->path, .file = &entries[taken], .filter = filtered[taken] ? file->rules->filter : NULL};
    }
    if (r >= 0 && (r = attributes_check_out(attributes, conversions, converted, err)) < 0)
        (void) error_add(err, r, "cannot apply .gitattributes");
    for (size_t i = 0; i < taken; i++) {
        if (r >= 0)
            r = file_visit(level, &files[i], filtered[i], &entries[i], err);
        entry_release(&entries[i]);
    }
    return r < 0 ? r : (int) taken;
}

int filters_visit(const Level *level, const ObjectId *commit, const Attributes *attributes, const StoredFile *files,
                  size_t count, Error *err) {
    SCOPED(filters_release)
    Filters filters = {.level = level, .lfs = {level->top, level->repo, level->source, commit, level->address, NULL}};

    int r = filters_open(&filters, files, count, err);
    for (size_t done = 0; r >= 0 && done < count; done += (size_t) r)
        r = batch_visit(&filters, attributes, files + done, count - done, err);
    return r < 0 ? r : 0;
}

ObjectId supplement_file_name(const char *path, const ObjectId *stored) {
    SCOPED(memory_release) char *key = xformat("%s %s", stored->hex, path);
    return text_digest(key);
}
