#include "cli/mcp/tool.h"

#include <stdatomic.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/state.h"
#include "base/text.h"

/* {sandbox's name: {"created_usec", and its usage when it was last charged}} */
#define CHARGED_FILE "charged.json"
#define CHARGED_LIMIT (16 * MIB)
#define RESERVED_PREFIX "reserved-"

/* Opens and locks the profile's folder. One home may serve several state directories, hence the inode. */
static int records_open(const ToolCall *call, int *ret_fd, Error *err) {
    struct stat state = {0};

    (void) stat(call->invocation->state, &state);
    SCOPED(memory_release)
    char *name = xformat("profiles/%s-%ju", json_get_label(call->profile, "name"), (uintmax_t) state.st_ino);
    SCOPED(memory_release) char *path = state_own_folder(call->invocation->state, name);
    if (!path)
        return error_set(err, -ENOENT, "there is no place to count the profile's usage: set HOME or XDG_STATE_HOME");
    int r = directory_create(AT_FDCWD, path, 0700, err);
    if (r < 0)
        return r;
    *ret_fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (*ret_fd < 0 || TEMP_FAILURE_RETRY(flock(*ret_fd, LOCK_EX)) < 0)
        return error_add(err, -errno, "cannot lock '%s'", path);
    return 0;
}

/* The reservations are read first: one that ends meanwhile is then in the list. */
static int names_in_use(const ToolCall *call, int records_fd, Strings *out, Error *err) {
    SCOPED(strings_release) Strings files = {0};
    SCOPED(json_release) json_t *sandboxes = NULL;

    int r = directory_list(records_fd, ".", &files, err);
    FOR_EACH_STRING (file, &files) {
        const char *name = text_after(file, RESERVED_PREFIX);
        SCOPED(fd_release) int fd = name ? openat(records_fd, file, O_RDONLY | O_CLOEXEC) : -1;
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
            (void) unlinkat(records_fd, file, 0);
        else if (name)
            strings_add(out, name);
    }
    if (r < 0 || (r = sandbox_list(call->client, &sandboxes, err)) < 0)
        return r;
    FOR_EACH_ITEM (sandbox, sandboxes)
        if (profile_own_name(call->profile, sandbox))
            strings_add(out, json_get_label(sandbox, "name"));
    strings_sort(out);
    return 0;
}

int account_reserve(const ToolCall *call, const Strings *full_names, size_t least, Reservation *room, Error *err) {
    size_t most = (size_t) json_get_int(call->profile, "sandboxes");
    SCOPED(strings_release) Strings used = {0};
    SCOPED(fd_release) int records_fd = -1;

    if (!call->profile)
        return (int) full_names->count;
    int r = records_open(call, &records_fd, err);
    if (r < 0 || (r = names_in_use(call, records_fd, &used, err)) < 0)
        return r;
    if (used.count + least > most)
        return error_set(err, -EDQUOT,
                         "the profile may have %zu sandboxes and has %zu, and this needs %zu more: `remove` some", most,
                         used.count, least);
    while (room->count < full_names->count && used.count + room->count < most) {
        SCOPED(memory_release) char *file = xformat(RESERVED_PREFIX "%s", full_names->items[room->count]);
        int fd = *ARRAY_PUSH(room->fds, room->count) = openat(records_fd, file, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
        if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0)
            return errno == EWOULDBLOCK ? error_set(err, -EEXIST, "another call is making a sandbox of that name")
                                        : error_add(err, -errno, "cannot reserve room for a sandbox");
    }
    return (int) room->count;
}

int account_reserve_one(const ToolCall *call, const char *full_name, Reservation *room, Error *err) {
    SCOPED(strings_release) Strings names = {0};

    strings_add(&names, full_name);
    return account_reserve(call, &names, 1, room, err);
}

void reservation_release(Reservation *room) {
    while (room->count > 0)
        fd_release(&room->fds[--room->count]);
    free(MOVE(room->fds));
}

static void amount_add(json_t *charge, const char *key, int64_t amount) {
    if (amount > 0)
        json_set_int(charge, key, json_get_int(charge, key) + amount);
}

static void peak_raise(json_t *charge, int64_t peak) {
    amount_add(charge, "peak_memory", peak - json_get_int(charge, "peak_memory"));
}

/* Adds a sandbox's use since 'before' to the charge, and returns its new entry. */
static json_t *sandbox_charge(const json_t *sandbox, const json_t *before, json_t *charge) {
    json_t *now = json_deep_copy(json_object_get(sandbox, "usage"));

    json_object_set(now, "created_usec", json_object_get(sandbox, "created_usec"));
    if (json_get_int(before, "created_usec") != json_get_int(now, "created_usec"))
        before = NULL;
    for (const char *const *key = (const char *[]){"cpu_usec", "disk_bytes", NULL}; *key; key++)
        amount_add(charge, *key, json_get_int(now, *key) - json_get_int(before, *key));
    if (!json_equal(now, before))
        peak_raise(charge, json_get_int(now, "peak_memory"));
    return now;
}

/* darnd is told before the records are written, so a crash between the two charges twice and never loses a charge. */
int account_settle(ToolCall *call, Error *err) {
    SCOPED(json_release) json_t *sandboxes = NULL, *before = NULL, *after = json_object(), *charge = json_object();
    SCOPED(fd_release) int records_fd = -1;
    json_t *renewed = NULL;

    if (!call->profile)
        return 0;
    int r = records_open(call, &records_fd, err);
    if (r < 0 || (r = sandbox_list(call->client, &sandboxes, err)) < 0)
        return r;
    (void) json_file_read(records_fd, CHARGED_FILE, CHARGED_LIMIT, &before, IGNORE_ERROR("all use is then charged"));
    FOR_EACH_ITEM (sandbox, sandboxes) {
        const char *name = profile_own_name(call->profile, sandbox);
        if (name)
            json_object_set_new(after, name, sandbox_charge(sandbox, json_object_get(before, name), charge));
    }
    amount_add(charge, "cpu_usec", atomic_exchange(&call->spent.cpu_usec, 0));
    amount_add(charge, "disk_bytes", atomic_exchange(&call->spent.disk_bytes, 0));
    amount_add(charge, "network_bytes", atomic_exchange(&call->spent.network_bytes, 0));
    amount_add(charge, "commands", atomic_exchange(&call->spent.commands, 0));
    amount_add(charge, "sandboxes", atomic_exchange(&call->spent.sandboxes, 0));
    peak_raise(charge, atomic_exchange(&call->spent.peak_memory, 0));
    r = tool_ask(call, json_object_size(charge) > 0 ? "charge" : "profile", json_incref(charge), &renewed, err);
    if (r < 0)
        return error_add(err, r, "cannot charge the profile");
    json_decref(call->profile);
    call->profile = renewed;
    return json_equal(before, after) ? 0 : json_file_replace(records_fd, CHARGED_FILE, after, 0600, err);
}
