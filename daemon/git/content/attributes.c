#include "git/content/attributes.h"

#include "base/fs.h"
#include "base/text.h"
#include "git/objects.h"

#define RULES_LIMIT (16 * MIB)
/* In a snapshot's message, these start the rules that give way to .gitattributes, and those that win over it. */
#define DEFAULT_MARK "Default-attributes: "
#define OVERRIDE_MARK "Attributes: "

/* Runs git without the host's settings for conversion, which a clone would not have. */
static int git_run(const Attributes *attributes, const char *filter, const char *const *words, const Buffer *input,
                   Buffer *out, Error *err) {
    static const char *const env[] = {"GIT_ATTR_NOSYSTEM=1",
                                      "GIT_CONFIG_PARAMETERS='core.autocrlf=false' 'core.eol=lf' 'core.safecrlf=false' "
                                      "'core.attributesFile=../git/defaults' 'core.fsync=none' 'core.ignoreCase=false' "
                                      "'core.splitIndex=false' 'core.looseCompression=0'",
                                      NULL};
    /* Unless a filter is required, git passes over its failure. */
    SCOPED(memory_release) char *required = filter ? xformat("filter.%s.required=true", filter) : NULL;
    GitCall call = view_call(&attributes->view, words);

    call.setting = required;
    call.env = env;
    call.input = input;
    return program_run(&call, out, err);
}

static void rule_take(FileRules *rules, const char *name, const char *value) {
    bool set = text_equal(value, "set"), valued = !set && !text_equal(value, "unset");
    bool converts = text_equal(name, "ident")                   ? set
                    : text_equal(name, "working-tree-encoding") ? valued
                                                                : text_equal(name, "eol") && text_equal(value, "crlf");

    if (converts)
        rules->only_crlf = !rules->on_checkout && text_equal(name, "eol");
    rules->on_checkout |= converts;
    rules->on_add |= converts || ((set || valued) && TEXT_IS_ANY(name, "text", "crlf", "eol"));
    if (valued && text_equal(name, "filter") && !rules->filter)
        rules->filter = xstrdup(value);
}

static int rules_quote(const char *path, const char *mark, Buffer *out, Error *err) {
    SCOPED(buffer_release) Buffer text = {0};
    SCOPED(strings_release) Strings lines = {0};

    int r = access(path, R_OK) < 0 ? 0 : view_read_optional(path, RULES_LIMIT, &text, err);
    strings_split(&lines, text.data, text.size, '\n');
    FOR_EACH_STRING (line, &lines)
        if (*line != '#')
            buffer_printf(out, "%s%s\n", mark, line);
    return r;
}

int attributes_local_describe(const View *checkout, Buffer *out, Error *err) {
    SCOPED(memory_release) char *autocrlf = NULL, *defaults = NULL, *overrides = NULL;
    GitCall call = view_call(checkout, WORDS("config", "--type=bool-or-str", "--get", "core.autocrlf"));

    call.asks = true;
    int r = program_line(&call, &autocrlf, err);
    if (autocrlf && !text_equal(autocrlf, "false"))
        buffer_printf(out, DEFAULT_MARK "* text=auto%s\n", text_equal(autocrlf, "true") ? " eol=crlf" : "");
    if (r >= 0)
        r = view_user_file(checkout, "core.attributesFile", "attributes", &defaults, err);
    if (r >= 0)
        r = rules_quote(defaults, DEFAULT_MARK, out, err);
    if (r >= 0)
        r = view_git_path(checkout, "info/attributes", &overrides, err);
    return r < 0 ? r : rules_quote(overrides, OVERRIDE_MARK, out, err);
}

bool attributes_has_local(Repo *repo, const ObjectId *commit) {
    SCOPED(memory_release) char *message = content_snapshot_message(repo, commit);
    return message && (strstr(message, DEFAULT_MARK) || strstr(message, OVERRIDE_MARK));
}

static int local_rules_copy(Repo *repo, const ObjectId *raw, Attributes *attributes, Error *err) {
    SCOPED(memory_release) char *message = content_snapshot_message(repo, raw);
    SCOPED(strings_release) Strings lines = {0};
    SCOPED(buffer_release) Buffer defaults = {0};

    strings_split(&lines, message, message ? strlen(message) : 0, '\n');
    FOR_EACH_STRING (line, &lines)
        if (text_after(line, DEFAULT_MARK))
            buffer_printf(&defaults, "%s\n", text_after(line, DEFAULT_MARK));
        else if (text_after(line, OVERRIDE_MARK))
            buffer_printf(&attributes->overrides, "%s\n", text_after(line, OVERRIDE_MARK));
    if (defaults.size + attributes->overrides.size == 0)
        return 0;
    int r = view_open(NULL, false, &attributes->view, err);
    if (r >= 0)
        r = view_put(attributes->view.git_dir, "defaults", &defaults, err);
    return r < 0 ? r : view_put(attributes->view.git_dir, "info/attributes", &attributes->overrides, err);
}

int attributes_read_local(Repo *repo, const ObjectId *commit, const ObjectId *raw, const Patch *pending,
                          const Strings *paths, Attributes *ret_attributes, Error *err) {
    int r = paths->count > 0 ? local_rules_copy(repo, raw, ret_attributes, err) : 0;
    return r < 0 ? r : attributes_read(repo, commit, pending, paths, ret_attributes, err);
}

int attributes_read(Repo *repo, const ObjectId *commit, const Patch *pending, const Strings *paths,
                    Attributes *ret_attributes, Error *err) {
    SCOPED(buffer_release) Buffer input = {0}, output = {0};
    Attributes *attributes = ret_attributes;

    int r =
        paths->count > 0 ? rule_files_copy(repo, commit, pending, paths, ".gitattributes", &attributes->view, err) : 0;
    if (r < 0 || !attributes->view.top)
        return r;
    strings_pack(paths, &input);
    r = git_run(attributes, NULL, WORDS("check-attr", "-z", "--stdin", "--all"), &input, &output, err);
    if (r >= 0)
        r = repo_open_scratch(attributes->view.git_dir, &attributes->scratch, err);
    if (r < 0)
        return error_add(err, r, "cannot apply .gitattributes");

    /* Each answer is a path, a name and a value, in the order of the questions. */
    attributes->count = paths->count;
    attributes->rules = xalloc(paths->count * sizeof *attributes->rules);
    const char *end = buffer_text(&output) + output.size;
    size_t index = 0;
    for (const char *path = buffer_text(&output), *name, *value;
         path < end && (name = path + strlen(path) + 1) < end && (value = name + strlen(name) + 1) < end;
         path = value + strlen(value) + 1) {
        while (index < paths->count && !text_equal(paths->items[index], path))
            index++;
        if (index == paths->count)
            return error_set(err, -EIO, "git gave attributes for '%s', which it was not asked about", path);
        rule_take(&attributes->rules[index], name, value);
    }
    return 0;
}

bool attributes_may_convert(const Buffer *rules) {
    for (const char *const *word = WORDS("eol=crlf", "ident", "working-tree-encoding=", "filter="); *word; word++)
        if (memmem(buffer_text(rules), rules->size, *word, strlen(*word)))
            return true;
    return false;
}

const FileRules *attributes_at(const Attributes *attributes, size_t index) {
    static const FileRules none;
    return index < attributes->count ? &attributes->rules[index] : &none;
}

void attributes_release(Attributes *attributes) {
    for (size_t i = 0; i < attributes->count; i++)
        free(attributes->rules[i].filter);
    free(attributes->rules);
    buffer_release(&attributes->overrides);
    repo_release(&attributes->scratch);
    view_release(&attributes->view);
    *attributes = (Attributes){0};
}

/* Makes an index of the files that have 'filter', or of their stored versions, and turns filters on or off. */
static int batch_start(const Attributes *attributes, const Conversion *files, size_t count, const char *filter,
                       bool stored, Error *err) {
    SCOPED(memory_release) char *index = xformat("%s/index", attributes->view.git_dir);
    SCOPED(buffer_release) Buffer records = {0}, override = {0};

    buffer_printf(&override, "%s%s", buffer_text(&attributes->overrides), filter ? "" : "* -filter\n");
    int r = view_put(attributes->view.git_dir, "info/attributes", &override, err);
    if (r >= 0)
        r = tree_remove(AT_FDCWD, index, err);
    for (size_t i = 0; r >= 0 && i < count; i++) {
        const Entry *entry = stored ? files[i].stored : files[i].file;
        git_oid oid;
        if (!text_equal(files[i].filter, filter) || !entry || !S_ISREG(entry->mode))
            continue;
        r = blob_write(attributes->scratch, &entry->content, &oid, err);
        buffer_printf(&records, "100644 %s\t%s%c", id_from_oid(&oid).hex, files[i].path, '\0');
    }
    if (r < 0 || records.size == 0)
        return r;
    return git_run(attributes, NULL, WORDS("update-index", "-z", "--index-info"), &records, NULL, err);
}

static bool filter_came_earlier(const Conversion *files, size_t index) {
    for (size_t i = index; i-- > 0;)
        if (text_equal(files[i].filter, files[index].filter))
            return true;
    return false;
}

/* The files go to a folder apart, so that a filter finds no script of the repository's where it runs. */
static int batch_check_out(const Attributes *attributes, const Conversion *files, size_t count, const char *filter,
                           Error *err) {
    SCOPED(memory_release) char *folder = xformat("%s/out", attributes->view.scratch);
    SCOPED(memory_release) char *prefix = xformat("--prefix=%s/", folder);

    int r = batch_start(attributes, files, count, filter, false, err);
    if (r >= 0)
        r = git_run(attributes, filter, WORDS("checkout-index", "--all", prefix), NULL, NULL, err);
    for (size_t i = 0; r >= 0 && i < count; i++) {
        SCOPED(memory_release) char *path = xformat("%s/%s", folder, files[i].path);
        if (!text_equal(files[i].filter, filter))
            continue;
        buffer_release(&files[i].file->content);
        r = file_read(AT_FDCWD, path, FILE_SIZE_LIMIT, &files[i].file->content, err);
    }
    return r < 0 ? r : tree_remove(AT_FDCWD, folder, err);
}

int attributes_check_out(const Attributes *attributes, const Conversion *files, size_t count, Error *err) {
    int r = 0;

    for (size_t i = 0; r >= 0 && i < count; i++)
        if (!filter_came_earlier(files, i))
            r = batch_check_out(attributes, files, count, files[i].filter, err);
    return r;
}

static int blob_take(const Attributes *attributes, const char *hex, Entry *file, Error *err) {
    git_oid oid;

    if (git_oid_fromstrn(&oid, hex, strnlen(hex, GIT_OID_HEXSZ)) < 0)
        return library_error(err, "git gave no object");
    buffer_release(&file->content);
    return blob_read(attributes->scratch, &oid, file->mode, FILE_SIZE_LIMIT, file, err);
}

/* Through standard input, so that the filter finds no file of the repository where it runs. */
static int filtered_add(const Attributes *attributes, const Conversion *file, Error *err) {
    SCOPED(buffer_release) Buffer id = {0};

    int r = batch_start(attributes, NULL, 0, file->filter, false, err);
    if (r >= 0)
        r = git_run(attributes, file->filter, WORDS("hash-object", "-w", "--stdin", "--path", file->path),
                    &file->file->content, &id, err);
    return r < 0 ? r : blob_take(attributes, buffer_text(&id), file->file, err);
}

/* Through an index, because `text=auto` leaves alone a file that is stored with CRLF. */
static int plain_add(const Attributes *attributes, const Conversion *files, size_t count, Error *err) {
    SCOPED(buffer_release) Buffer paths = {0}, listing = {0};
    SCOPED(strings_release) Strings records = {0};

    int r = batch_start(attributes, files, count, NULL, true, err);
    for (size_t i = 0; r >= 0 && i < count; i++) {
        if (files[i].filter)
            continue;
        buffer_append(&paths, files[i].path, strlen(files[i].path) + 1);
        r = view_put(attributes->view.top, files[i].path, &files[i].file->content, err);
    }
    if (r >= 0)
        r = git_run(attributes, NULL, WORDS("update-index", "-z", "--add", "--stdin"), &paths, NULL, err);
    if (r >= 0)
        r = git_run(attributes, NULL, WORDS("ls-files", "-z", "--stage"), NULL, &listing, err);

    /* Each record is "MODE ID STAGE\tPATH". */
    strings_split(&records, listing.data, listing.size, '\0');
    for (size_t i = 0; r >= 0 && i < count; i++) {
        SCOPED(memory_release) char *path = xformat("%s/%s", attributes->view.top, files[i].path);
        size_t at = 0;
        if (files[i].filter)
            continue;
        while (at < records.count && !text_equal(strchrnul(records.items[at], '\t') + 1, files[i].path))
            at++;
        if (at == records.count)
            return error_set(err, -EPROTO, "git does not accept the path '%s'", files[i].path);
        r = blob_take(attributes, records.items[at] + strlen("100644 "), files[i].file, err);
        if (r >= 0 && !text_equal(path_name(path), ".gitattributes"))
            r = tree_remove(AT_FDCWD, path, err);
    }
    return r;
}

int attributes_add(const Attributes *attributes, const Conversion *files, size_t count, Error *err) {
    bool plain = false;
    int r = 0;

    for (size_t i = 0; r >= 0 && i < count; i++) {
        plain |= !files[i].filter;
        r = files[i].filter ? filtered_add(attributes, &files[i], err) : 0;
    }
    return r < 0 || !plain ? r : plain_add(attributes, files, count, err);
}

int attributes_own_filters(Strings *out_names, Error *err) {
    SCOPED(strings_release) Strings keys = {0};
    GitCall call = {.git_dir = "/dev/null",
                    .words =
                        WORDS("config", "-z", "--name-only", "--get-regexp", "^filter\\..+\\.(clean|smudge|process)$"),
                    .asks = true};

    int r = program_split(&call, '\0', &keys, err);
    FOR_EACH_STRING (key, &keys) {
        const char *name = key + strlen("filter.");
        strings_adopt(out_names, xstrndup(name, (size_t) (strrchr(key, '.') - name)));
    }
    strings_sort(out_names);
    return r < 0 ? error_add(err, r, "cannot read git's configuration") : 0;
}
