/* darn's side of the benchmark: one piece of work per run, through the client that darn's programs use. It prints a
 * line when the timed part is over. */
#include <ftw.h>
#include <stdio.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "sandbox/client.h"

#define MUST(call)                                                                                                     \
    do {                                                                                                               \
        Error failure = {0}, *err = &failure;                                                                          \
        if ((call) < 0)                                                                                                \
            die(err->message);                                                                                         \
    } while (0)

static SandboxClient *client;
static SandboxUpload *upload;

static _Noreturn void die(const char *message) {
    fprintf(stderr, "bench-driver: %s\n", message);
    _exit(1);
}

static void say(const char *line) {
    puts(line);
    fflush(stdout);
}

static int entry_upload(const char *found, const struct stat *status, int kind, struct FTW *place) {
    const char *path = found + strlen("./");
    if (S_ISLNK(status->st_mode)) {
        char target[4096];
        ssize_t size = readlink(path, target, sizeof target);
        MUST(sandbox_upload_entry(upload, path, ENTRY_LINK, target, size > 0 ? (size_t) size : 0, err));
    } else if (kind == FTW_F) {
        SCOPED(fd_release) int fd = open(path, O_RDONLY | O_CLOEXEC);
        MUST(sandbox_upload_file(upload, path, fd, err));
    }
    return place->level == 1 && text_equal(path, ".git") ? FTW_SKIP_SUBTREE : FTW_CONTINUE;
}

static void base_create(const char *name, const char *folder) {
    SCOPED(json_release)
    json_t *policy = json_pack("{sI sI si si}", "memory", (json_int_t) GIB, "disk", (json_int_t) (4 * GIB), "pids", 512,
                               "cpus", 1500);
    MUST(sandbox_create(client, &(SandboxSpec){.name = name, .root = "/srv/tree", .policy = policy}, &(SandboxName){0},
                        err));
    MUST(sandbox_upload_begin(client, name, &upload, err));
    if (chdir(folder) < 0 || nftw(".", entry_upload, 64, FTW_PHYS | FTW_ACTIONRETVAL) != 0)
        die("cannot read the tree");
    MUST(sandbox_upload_finish(upload, err));
    sandbox_upload_release(&upload);
}

static SandboxName fork_of(const char *parent, const char *name) {
    SandboxName made = {0};
    MUST(sandbox_fork(client, parent, &(SandboxSpec){.name = name}, &made, err));
    return made;
}

static void run(const char *name, const char *const *argv) {
    SandboxResult result = {0};
    MUST(sandbox_exec(client, name, &(SandboxCommand){.argv = argv}, &result, err));
    if (result.status != 0)
        die("the command failed");
}

/* Reads both sides of the change, as a diff has to. */
static void edit_and_diff(const char *base, const char *path) {
    SCOPED(strings_release) Strings paths = {0};
    SCOPED(entry_release) Entry old = {0}, new = {0};
    SandboxName box = fork_of(base, NULL);
    run(box.text, (const char *[]){"sh", "-c", "echo edited >>\"$0\"", path, NULL});
    MUST(sandbox_changes(client, box.text, &paths, err));
    MUST(sandbox_read(client, base, path, MIB, &old, err));
    MUST(sandbox_read(client, box.text, path, MIB, &new, err));
    if (paths.count != 1 || !text_equal(paths.items[0], path) || buffer_equal(&old.content, &new.content))
        die("the edit was not what changed");
}

static void spares_await(const char *name, unsigned count) {
    MUST(sandbox_keep_spares(client, name, count, err));
    for (uint64_t deadline = monotonic_usec() + USEC_PER_MINUTE; monotonic_usec() < deadline; usleep(5000)) {
        SCOPED(json_release) json_t *sandbox = NULL;
        MUST(sandbox_describe(client, name, &sandbox, err));
        if (json_get_int(sandbox, "spares") == count)
            return;
    }
    die("the spares did not start");
}

/* Goes from one step to the next at each line of input. */
static void many_keep(const char *base, int count) {
    for (int step = 0; step < 3; step++) {
        for (int i = 0; i < count; i++) {
            SCOPED(memory_release) char *name = xformat("live-%d", i);
            if (step == 0)
                (void) fork_of(base, name);
            /* /run is in memory, so the mark is there only if the container lived on. */
            if (step < 2)
                run(name, (const char *[]){step == 0 ? "touch" : "rm", "/run/lock/mark", NULL});
            else
                MUST(sandbox_destroy(client, name, err));
        }
        if (step < 2) {
            say("done");
            (void) getchar();
        }
    }
}

int main(int argc, char **argv) {
    if (argc < 4)
        die("usage: STATE create|destroy|info|fork|spares|spare|diff|live|shell NAME [ARGUMENT]");
    const char *verb = argv[2], *name = argv[3], *argument = argv[4] ?: "";
    const char *const nothing[] = {"true", NULL};
    MUST(sandbox_connect(argv[1], &client, err));

    if (text_equal(verb, "create"))
        base_create(name, argument);
    else if (text_equal(verb, "destroy"))
        MUST(sandbox_destroy(client, name, err));
    else if (text_equal(verb, "info")) {
        SCOPED(json_release) json_t *info = NULL;
        MUST(sandbox_info(client, &info, err));
        json_dumpf(info, stdout, JSON_COMPACT);
    } else if (text_equal(verb, "fork") || text_equal(verb, "spare")) {
        SandboxName box = fork_of(name, NULL);
        run(box.text, nothing);
        if (text_equal(verb, "fork"))
            MUST(sandbox_destroy(client, box.text, err));
    } else if (text_equal(verb, "spares"))
        spares_await(name, (unsigned) atoi(argument));
    else if (text_equal(verb, "diff"))
        edit_and_diff(name, argument);
    else if (text_equal(verb, "live"))
        many_keep(name, atoi(argument));
    else if (text_equal(verb, "shell")) {
        SandboxName box = fork_of(name, NULL);
        say("started");
        run(box.text, (const char *[]){"sh", "-c", argument, NULL});
    } else
        die("no such work");
    say("");
    sandbox_disconnect(client);
    return 0;
}
