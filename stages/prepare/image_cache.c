/*     DIGEST/rootfs       an image's files; the folder's time is that of their last use
 *     DIGEST/image.json   {"config", "size"}
 *     names/HASH          the digest that a reference last stood for
 *     draft/              an image on its way in or out
 *
 * Whoever changes the cache holds the lock on its folder, and first removes the draft that a crash may have left. An
 * image comes and goes by one rename. Its users hold a shared lock on its folder, which keeps it from being pruned. */
#include "stages/prepare/image_cache.h"

#include <arpa/inet.h>
#include <fts.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/pidfd.h>

#include "base/fs.h"
#include "base/process.h"
#include "base/quantity.h"
#include "base/sha256.h"
#include "base/state.h"
#include "base/text.h"
#include "stages/common/interrupt.h"
#include "stages/common/job_events.h"
#include "stages/common/pattern.h"

#define DEFAULT_CACHE_SIZE (40 * GIB)
#define MANIFEST_LIMIT (4 * MIB)
#define ASK_TIMEOUT_USEC USEC_PER_MINUTE
#define PULL_TIMEOUT_USEC USEC_PER_HOUR
#define UNUSED_LIMIT_USEC (30 * USEC_PER_DAY)
#define DRAFT "draft"
enum { REFERENCE_LIMIT = 400, DIGEST_LENGTH = 64, IMAGE_LIMIT = 64, FILE_LIMIT = 2000000, WATCH_MSEC = 200 };

typedef struct Pull {
    const char *reference;
    ImageName name;
    char *cache, *draft;
    int cache_fd;
    uint64_t cache_size;
    char *digest; /* Its hex digits. */
} Pull;

int image_name_parse(const char *reference, ImageName *ret_name, Error *err) {
    if (strlen(reference) > REFERENCE_LIMIT ||
        !MATCHES("^(?:[A-Za-z0-9][A-Za-z0-9.-]*(?::\\d{1,5})?/)?[a-z0-9][a-z0-9._-]*(?:/[a-z0-9][a-z0-9._-]*)*"
                 "(?::\\w[\\w.-]{0,127})?(?:@sha256:[0-9a-f]{64})?\\z",
                 reference, NULL) ||
        strpbrk(reference, "\r\n"))
        return error_set(err, -EINVAL, "it is not of the form [HOST/]NAME[:TAG][@sha256:DIGEST]");

    const char *at = strchr(reference, '@');
    SCOPED(memory_release) char *path = xstrndup(reference, strcspn(reference, "@"));
    char *colon = strchr(path_name(path), ':');
    ret_name->digest = at ? xstrdup(at + 1) : NULL;
    ret_name->tag = xstrdup(colon ? colon + 1 : "latest");
    if (colon)
        *colon = '\0';

    const char *hub = text_after(path, "docker.io/") ?: text_after(path, "index.docker.io/");
    bool has_host = strchr(path, '/') && (strcspn(path, ".:") < strcspn(path, "/") || text_after(path, "localhost/"));
    hub = has_host ? hub : path;
    ret_name->repository = hub ? xformat("docker.io/%s%s", strchr(hub, '/') ? "" : "library/", hub) : xstrdup(path);
    return 0;
}

void image_name_release(ImageName *name) {
    free(name->repository);
    free(name->tag);
    free(name->digest);
}

static int registry_check(const Project *project, const char *repository, Error *err) {
    FOR_EACH_ITEM (allowed, project->images)
        if (path_is_within(repository, json_string_value(allowed)))
            return 0;
    return error_set(err, -EPERM, "its registry is not allowed; to allow it: %s %.*s",
                     project_is_configured(project) ? "add to `images:`" : "--images", (int) strcspn(repository, "/"),
                     repository);
}

static bool is_loopback(const char *repository) {
    SCOPED(memory_release) char *host = xstrndup(repository, strcspn(repository, ":/"));
    struct in_addr address;

    return text_equal(host, "localhost") ||
           (inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET);
}

/* Both programs end with one line of Go's log, whose start says only when and how badly. */
static int program_fail(const char *program, const Buffer *log, Error *err) {
    size_t size = log->size - (text_ends_with(buffer_text(log), "\n") ? 1 : 0);
    const char *text = buffer_text(log), *end = memrchr(text, '\n', size), *line = end ? end + 1 : text;
    const char *message = strstr(line, "msg=\""), *cause = message ? message + strlen("msg=\"") : line;

    /* Each layer puts its own words in front, so a long line is cut there. */
    for (const char *next; strlen(cause) > 180 && (next = strstr(cause, ": "));)
        cause = next + 2;
    SCOPED(memory_release)
    char *shown = text_last_line(cause, strlen(cause) - (message && text_ends_with(cause, "\"\n") ? 2 : 0));
    return error_set(err, -EIO, "%s failed: %s", program, shown);
}

static int program_missing(const char *program, Error *err) {
    return error_set(err, -ENOPKG, "%s is missing: install the package %s", program, program);
}

static int skopeo_ask(const char *directory, const char *const *argv, Buffer *ret_output, Error *err) {
    SCOPED(process_result_release) ProcessResult result = {0};
    ProcessRun run = {.process = {.argv = argv, .directory = directory},
                      .timeout_usec = ASK_TIMEOUT_USEC,
                      .output_limit = MANIFEST_LIMIT};

    int r = process_run(&run, &result, err);
    if (r < 0)
        return r == -ENOENT ? program_missing(argv[0], err) : r;
    if (result.timed_out)
        return error_set(err, -ETIMEDOUT, "its registry did not answer within %s",
                         duration_text(ASK_TIMEOUT_USEC).text);
    if (result.status != 0)
        return program_fail(argv[0], &result.log, err);
    buffer_append(ret_output, buffer_text(&result.output), result.output.size);
    return 0;
}

/* Leaves only folders, links and files without special bits, all of which their owner can read. */
static int entry_tame(const FTSENT *entry) {
    mode_t mode = entry->fts_statp->st_mode;
    mode_t wanted = S_ISDIR(mode) ? (mode & 01777) | S_IRWXU : (mode & 0777) | S_IRUSR;

    if (entry->fts_info == FTS_NS || entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR)
        return -entry->fts_errno;
    if (S_ISLNK(mode))
        return 0;
    if (!S_ISDIR(mode) && !S_ISREG(mode))
        return unlink(entry->fts_accpath) < 0 ? -errno : 0;
    return (mode & 07777) != wanted && chmod(entry->fts_accpath, wanted) < 0 ? -errno : 0;
}

/* Measures the draft against the limits. Only one that nothing writes any more can be tamed. */
static int draft_walk(const Pull *pull, bool tame, uint64_t *ret_size, Error *err) {
    FTS *walk = fts_open((char *[]){pull->draft, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    uint64_t limit = pull->cache_size / 2, count = 0;
    int r = walk ? 0 : error_add(err, -errno, "cannot read its files");

    *ret_size = 0;
    for (FTSENT *entry; r >= 0 && (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_DP)
            continue;
        if (entry->fts_info != FTS_NS && entry->fts_info != FTS_ERR)
            *ret_size += (uint64_t) entry->fts_statp->st_blocks * 512 /
                         (entry->fts_info == FTS_F ? entry->fts_statp->st_nlink ?: 1 : 1);
        if (*ret_size > limit)
            r = error_set(err, -EFBIG, "it takes more than %s, half of the cache; raise DARN_IMAGE_CACHE",
                          size_text(limit).text);
        else if (++count > FILE_LIMIT)
            r = error_set(err, -EFBIG, "it has more than %d files", FILE_LIMIT);
        else if (tame && (r = entry_tame(entry)) < 0)
            r = error_add(err, r, "cannot check its files");
    }
    if (walk)
        fts_close(walk);
    return r;
}

/* Runs a program in the draft, and stops it once that outgrows the limits: a small layer can unpack to any size. */
static int draft_fill(const Pull *pull, const char *const *argv, Error *err) {
    SCOPED(fd_release) int log_fd = memfd_create("log", MFD_CLOEXEC);
    SCOPED(memory_release) char *temporary = xformat("TMPDIR=%s", pull->draft);
    Process process = {.argv = argv, .directory = pull->draft, .env = (const char *[]){temporary, NULL}};
    uint64_t deadline = monotonic_usec() + PULL_TIMEOUT_USEC, next_walk = 0, size;
    pid_t pid;

    int r = process_start(&process, (int[]){-1, -1, log_fd}, &pid, err);
    if (r < 0)
        return r == -ENOENT ? program_missing(argv[0], err) : r;
    SCOPED(fd_release) int pid_fd = pidfd_open(pid, 0);
    while (r >= 0 && !fd_is_ready(pid_fd, POLLIN, WATCH_MSEC) && (r = interrupt_check(err)) >= 0) {
        uint64_t now = monotonic_usec();
        if (now > deadline)
            r = error_set(err, -ETIMEDOUT, "%s took more than %s", argv[0], duration_text(PULL_TIMEOUT_USEC).text);
        else if (lseek(log_fd, 0, SEEK_CUR) > (off_t) (64 * MIB))
            r = error_set(err, -EFBIG, "%s does not stop complaining about it", argv[0]);
        else if (now > next_walk && (r = draft_walk(pull, false, &size, err)) >= 0)
            next_walk = now + 5 * (monotonic_usec() - now);
    }
    if (r < 0)
        (void) kill(pid, SIGKILL);
    if (process_wait(pid) == 0 || r < 0)
        return r;

    SCOPED(buffer_release) Buffer log = {0};
    if (lseek(log_fd, -(off_t) (8 * KIB), SEEK_END) >= 0 || lseek(log_fd, 0, SEEK_SET) == 0)
        (void) fd_read_all(log_fd, MIB, &log);
    return program_fail(argv[0], &log, err);
}

static int draft_make(const Pull *pull, uint64_t *ret_size, Error *err) {
    SCOPED(memory_release) char *source = xformat("docker://%s@sha256:%s", pull->name.repository, pull->digest);
    const char *verify = is_loopback(pull->name.repository) ? "--src-tls-verify=false" : "--src-tls-verify=true";
    const char *copy[] = {"skopeo", "copy", "--quiet", "--remove-signatures", verify, source, "oci:layout:image", NULL};
    const char *unpack[] = {"umoci", "raw", "unpack", "--rootless", "--image", "layout:image", "rootfs", NULL};
    SCOPED(buffer_release) Buffer text = {0};
    SCOPED(json_release) json_t *described = NULL;

    int r = directory_create(pull->cache_fd, DRAFT, 0700, err);
    if (r < 0 || (r = draft_fill(pull, copy, err)) < 0 ||
        (r = skopeo_ask(pull->draft, (const char *[]){"skopeo", "inspect", "--config", "oci:layout:image", NULL}, &text,
                        err)) < 0 ||
        (r = json_parse(text.data, text.size, &described, err)) < 0 || (r = draft_fill(pull, unpack, err)) < 0 ||
        (r = tree_remove(pull->cache_fd, DRAFT "/layout", err)) < 0)
        return r;
    SCOPED(fd_release) int top_fd = open_beneath(pull->cache_fd, DRAFT "/rootfs", O_PATH | O_DIRECTORY, 0);
    if (top_fd < 0)
        return error_set(err, -EINVAL, "its top is not a folder");
    if ((r = draft_walk(pull, true, ret_size, err)) < 0)
        return r;

    SCOPED(json_release)
    json_t *record =
        json_pack("{s:O*, s:I}", "config", json_object_get(described, "config"), "size", (json_int_t) *ret_size);
    if (syncfs(pull->cache_fd) < 0)
        return error_add(err, -errno, "cannot write it out");
    return json_file_replace(pull->cache_fd, DRAFT "/image.json", record, 0600, err);
}

typedef struct Cached {
    const char *digest;
    uint64_t size, used_usec;
} Cached;

static int cached_compare(const void *a, const void *b) {
    uint64_t first = ((const Cached *) a)->used_usec, second = ((const Cached *) b)->used_usec;
    return (first > second) - (first < second);
}

static bool cached_remove(const Pull *pull, const char *digest) {
    SCOPED(fd_release) int fd = directory_flock(pull->cache_fd, digest, LOCK_EX | LOCK_NB);

    return fd >= 0 && renameat(pull->cache_fd, digest, pull->cache_fd, DRAFT "/pruned") == 0 &&
           tree_remove(pull->cache_fd, DRAFT "/pruned", IGNORE_ERROR("it goes with a later draft")) >= 0;
}

/* Makes room for the draft, by removing first what has been unused for longest. */
static int cache_prune(const Pull *pull, uint64_t size, Error *err) {
    SCOPED(strings_release) Strings names = {0};
    SCOPED(memory_release) Cached *all = NULL;
    size_t count = 0;

    int r = directory_list(pull->cache_fd, ".", &names, err);
    FOR_EACH_STRING (name, &names) {
        SCOPED(memory_release) char *path = xformat("%s/image.json", name), *top = xformat("%s/rootfs", name);
        SCOPED(json_release) json_t *record = NULL;
        struct stat status = {0};
        if (strlen(name) != DIGEST_LENGTH)
            continue;
        (void) json_file_read(pull->cache_fd, path, MANIFEST_LIMIT, &record, IGNORE_ERROR("it counts as empty"));
        (void) fstatat(pull->cache_fd, top, &status, 0);
        *ARRAY_PUSH(all, count) =
            (Cached){name, (uint64_t) json_get_int(record, "size"), (uint64_t) status.st_mtime * USEC_PER_SEC};
        size += all[count - 1].size;
    }
    if (count > 0)
        qsort(all, count, sizeof *all, cached_compare);

    size_t kept = count;
    for (size_t i = 0; i < count; i++)
        if ((size > pull->cache_size || kept >= IMAGE_LIMIT ||
             all[i].used_usec + UNUSED_LIMIT_USEC < realtime_usec()) &&
            cached_remove(pull, all[i].digest)) {
            size -= all[i].size;
            kept--;
        }
    if (size > pull->cache_size || kept >= IMAGE_LIMIT)
        return error_set(err, -ENOSPC,
                         "the cache is full of images that are in use; it holds %d, and DARN_IMAGE_CACHE is %s",
                         IMAGE_LIMIT, size_text(pull->cache_size).text);
    return r;
}

/* The digest that is recorded at 'path', if that image is cached. The caller frees it. */
static char *name_read(const Pull *pull, const char *path) {
    SCOPED(buffer_release) Buffer digest = {0};

    (void) file_read(pull->cache_fd, path, DIGEST_LENGTH, &digest, IGNORE_ERROR("it is not known then"));
    return digest.size == DIGEST_LENGTH && faccessat(pull->cache_fd, digest.data, F_OK, 0) == 0 ? buffer_take(&digest)
                                                                                                : NULL;
}

static void names_prune(const Pull *pull) {
    SCOPED(strings_release) Strings names = {0};

    (void) directory_list(pull->cache_fd, "names", &names, IGNORE_ERROR("they are small"));
    FOR_EACH_STRING (name, &names) {
        SCOPED(memory_release) char *path = xformat("names/%s", name), *digest = name_read(pull, path);
        if (!digest && strlen(name) == DIGEST_LENGTH)
            (void) unlinkat(pull->cache_fd, path, 0);
    }
}

/* Returns the descriptor that holds a cached image's lock, or -ENOENT. */
static int cached_hold(const Pull *pull) {
    SCOPED(fd_release) int fd = directory_flock(pull->cache_fd, pull->digest, LOCK_SH);

    /* It may have been pruned while we waited. */
    return fd >= 0 && utimensat(fd, "rootfs", NULL, 0) == 0 ? fd_move(&fd) : -ENOENT;
}

/* Returns what cached_hold() does. */
static int cache_add(const Pull *pull, Error *err) {
    SCOPED(fd_release) int lock_fd = open(pull->cache, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    uint64_t size = 0;
    int r;

    while (flock(lock_fd, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK)
            return error_add(err, -errno, "cannot lock '%s'", pull->cache);
        if ((r = interrupt_check(err)) < 0)
            return r;
        (void) poll(NULL, 0, WATCH_MSEC);
    }
    if ((r = cached_hold(pull)) >= 0)
        return r;

    job_note("Pulling the image %s", pull->reference);
    if ((r = tree_remove(pull->cache_fd, DRAFT, err)) < 0 || (r = tree_remove(pull->cache_fd, pull->digest, err)) < 0 ||
        (r = draft_make(pull, &size, err)) < 0 || (r = cache_prune(pull, size, err)) < 0) {
        (void) tree_remove(pull->cache_fd, DRAFT, IGNORE_ERROR("the next pull removes it"));
        return r;
    }
    if (renameat(pull->cache_fd, DRAFT, pull->cache_fd, pull->digest) < 0 || (r = cached_hold(pull)) < 0)
        return error_add(err, -errno, "cannot keep it in '%s'", pull->cache);
    names_prune(pull);
    return r;
}

/* Sets the digest. 'source' is the whole reference as skopeo takes it, and 'known' what it last stood for. */
static int digest_find(Pull *pull, bool offline, const char *source, const char *known, Error *err) {
    const char *verify = is_loopback(pull->name.repository) ? "--tls-verify=false" : "--tls-verify=true";
    SCOPED(buffer_release) Buffer manifest = {0};
    Error why = {0};

    if (offline && !known)
        return error_set(err, -ENOENT, "it is not in the cache; run once without --offline");
    if (!offline && !(known && pull->name.digest)) {
        if (skopeo_ask(NULL, (const char *[]){"skopeo", "inspect", "--raw", verify, source, NULL}, &manifest, &why) >=
            0) {
            pull->digest = pull->name.digest ? xstrdup(strchr(pull->name.digest, ':') + 1)
                                             : sha256_hex(manifest.data, manifest.size, DIGEST_LENGTH);
            return 0;
        }
        if (!known)
            return error_set(err, why.code, "%s%s", why.message,
                             why.code == -EIO ? "; check its name and tag, or use `skopeo login`" : "");
        job_note("The image %s is the cached one, and may be out of date: %s", pull->reference, why.message);
    }
    pull->digest = xstrdup(known);
    return 0;
}

static int pull_run(Pull *pull, bool offline, json_t *held, OciImage *ret_image, Error *err) {
    const ImageName *name = &pull->name;
    SCOPED(memory_release)
    char *source = xformat("docker://%s%c%s", name->repository, name->digest ? '@' : ':', name->digest ?: name->tag);
    SCOPED(memory_release)
    char *hash = sha256_hex(source, strlen(source), DIGEST_LENGTH), *path = xformat("names/%s", hash);
    SCOPED(json_release) json_t *record = NULL;
    int r = 0;

    if (!json_object_get(held, source)) {
        SCOPED(memory_release) char *known = name_read(pull, path);
        if ((r = digest_find(pull, offline, source, known, err)) < 0)
            return r;
        /* The lock's descriptor stays open on purpose. */
        if (cached_hold(pull) < 0 &&
            (r = offline ? error_set(err, -ENOENT, "it has just left the cache") : cache_add(pull, err)) < 0)
            return r;
        if (!text_equal(known, pull->digest) &&
            (r = file_replace(pull->cache_fd, path, pull->digest, DIGEST_LENGTH, 0600, err)) < 0)
            return r;
        json_set_text(held, source, pull->digest);
    }
    SCOPED(memory_release) char *file = xformat("%s/image.json", json_get_label(held, source));
    if ((r = json_file_read(pull->cache_fd, file, MANIFEST_LIMIT, &record, err)) < 0)
        return r;
    ret_image->folder = xformat("%s/%s/rootfs", pull->cache, json_get_label(held, source));
    ret_image->config = json_incref(json_object_get(record, "config"));
    ret_image->env = json_object();
    FOR_EACH_ITEM (item, json_object_get(ret_image->config, "Env")) {
        const char *text = json_string_value(item) ?: "", *equals = strchr(text, '=');
        if (equals && equals > text)
            json_object_setn_new(ret_image->env, text, (size_t) (equals - text), json_string(equals + 1));
    }
    return 0;
}

static int cache_open(Pull *pull, Error *err) {
    const char *size = getenv("DARN_IMAGE_CACHE");

    int r = text_empty(size) ? 0 : size_parse(size, &pull->cache_size, err);
    if (r < 0)
        return error_add(err, r, "DARN_IMAGE_CACHE");
    if ((r = state_cache_folder("images", &pull->cache, err)) < 0)
        return r;
    pull->draft = xformat("%s/" DRAFT, pull->cache);
    if ((pull->cache_fd = open(pull->cache, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_add(err, -errno, "cannot open '%s'", pull->cache);
    return directory_create(pull->cache_fd, "names", 0700, err);
}

static void pull_release(Pull *pull) {
    image_name_release(&pull->name);
    fd_release(&pull->cache_fd);
    free(pull->cache);
    free(pull->draft);
    free(pull->digest);
}

int image_get(const Project *project, const char *reference, OciImage *ret_image, Error *err) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static json_t *held; /* The digest for each reference, so that a tag does not move in the middle of a repair. */
    SCOPED(pull_release) Pull pull = {.reference = reference, .cache_fd = -1, .cache_size = DEFAULT_CACHE_SIZE};

    HOLD(&mutex);
    held = held ?: json_object();
    int r = image_name_parse(reference, &pull.name, err);
    if (r < 0 || (r = registry_check(project, pull.name.repository, err)) < 0 || (r = cache_open(&pull, err)) < 0 ||
        (r = pull_run(&pull, project->offline, held, ret_image, err)) < 0)
        return error_add(err, r, "cannot use the image '%.140s'", reference);
    return 0;
}

void image_release(OciImage *image) {
    free(MOVE(image->folder));
    json_release(&image->config);
    json_release(&image->env);
}
