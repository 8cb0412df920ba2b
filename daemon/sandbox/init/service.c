/* A service's user and folders.
 *
 * A fork holds the files of a server that was running, and process ids start again from 1 in every container. A pid
 * file therefore often names a process that exists, and its server would take that for itself and refuse to start. */
#include "sandbox/init/init.h"

#include <dirent.h>
#include <fnmatch.h>
#include <ftw.h>
#include <pwd.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <sys/un.h>

#define SWEEP_DEPTH 2
#define PID_FILE_LIMIT 4096

Path service_path(const char *folder, const char *name, const char *suffix) {
    Path path;
    snprintf(path.text, sizeof path.text, "%s/%s%s", folder, name, suffix);
    return path;
}

bool service_fail(Service *service, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(service->reason, sizeof service->reason, format, args);
    va_end(args);
    return false;
}

typedef void (*Visit)(int dir_fd, const char *name, int depth);

static void folder_visit(int parent_fd, const char *path, Visit visit, int depth) {
    int fd = openat(parent_fd, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);

    for (struct dirent *entry; folder && (entry = readdir(folder));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            visit(fd, entry->d_name, depth);
    if (folder)
        closedir(folder);
}

static void state_forget(int dir_fd, const char *name, int depth) {
    (void) depth;
    if (fnmatch("*.state", name, 0) == 0)
        (void) unlinkat(dir_fd, name, 0);
}

void service_folders_create(void) {
    bool is_first = mkdir(SERVICE_RUN, 0755) == 0;

    (void) mkdir("/var/lib", 0755);
    (void) mkdir(SERVICE_DATA, 0755);
    (void) mkdir("/var/log", 0755);
    (void) mkdir(SERVICE_LOGS, 0755);
    if (is_first)
        folder_visit(AT_FDCWD, SERVICE_LOGS, state_forget, 0);
}

/* A static program has no name service, so this reads the file. */
static bool user_find(Service *service) {
    FILE *accounts = fopen("/etc/passwd", "re");
    struct passwd *account = NULL;

    while (accounts && (account = fgetpwent(accounts)) && strcmp(account->pw_name, service->user) != 0)
        continue;
    if (accounts)
        fclose(accounts);
    if (!account)
        return service_fail(service, "has the user '%s', whom the sandbox's /etc/passwd lacks", service->user);
    if (getuid() != 0 && account->pw_uid != getuid())
        return service_fail(service, "has the user '%s', and a rootless sandbox has only 'sandbox'", service->user);
    service->uid = account->pw_uid;
    service->gid = account->pw_gid;
    if (strcmp(getenv("USER") ?: "", service->user) != 0) {
        setenv("USER", service->user, 1);
        setenv("HOME", account->pw_dir, 1);
    }
    return true;
}

static int entry_remove(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void) status, (void) type, (void) place;
    return remove(path);
}

static bool folder_provide(Service *service, const char *variable, const char *parent, bool emptied, mode_t mode) {
    Path path = service_path(parent, service->name, "");

    if ((emptied && nftw(path.text, entry_remove, 16, FTW_DEPTH | FTW_PHYS) < 0 && errno != ENOENT) ||
        (mkdir(path.text, mode) < 0 && errno != EEXIST) || lchown(path.text, service->uid, service->gid) < 0)
        return service_fail(service, "cannot have its folder %s: %s", path.text, strerror(errno));
    return setenv(variable, path.text, 1) == 0;
}

static Path mark_path(const Service *service) {
    return service_path(SERVICE_DATA, service->name, "+initialised");
}

/* What an `init` or `seed` left that failed or was cut short is thrown away. */
bool service_files_prepare(Service *service, bool *ret_fresh) {
    *ret_fresh = (*service->init || *service->seed) && access(mark_path(service).text, F_OK) < 0;
    return user_find(service) && folder_provide(service, "DARN_DATA", SERVICE_DATA, *ret_fresh, 0700) &&
           folder_provide(service, "DARN_RUN", SERVICE_RUN, true, 0755);
}

bool service_files_mark_initialised(Service *service) {
    int fd = open(mark_path(service).text, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    return fd >= 0 ? close(fd) == 0 : service_fail(service, "cannot be marked as initialised: %s", strerror(errno));
}

static void leftover_remove(int dir_fd, const char *name, int depth) {
    struct stat status;
    if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    if (S_ISDIR(status.st_mode) && depth < SWEEP_DEPTH)
        folder_visit(dir_fd, name, leftover_remove, depth + 1);
    if (S_ISSOCK(status.st_mode) ||
        (S_ISREG(status.st_mode) && status.st_size <= PID_FILE_LIMIT && fnmatch("*.pid", name, 0) == 0))
        (void) unlinkat(dir_fd, name, 0);
}

/* /tmp is shared, so a socket goes only if nobody listens on it. Its lock file goes with it. */
static void dead_socket_remove(int dir_fd, const char *name, int depth) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct stat status;

    (void) depth;
    if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISSOCK(status.st_mode) ||
        (size_t) snprintf(address.sun_path, sizeof address.sun_path, "/tmp/%s", name) >= sizeof address.sun_path)
        return;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return;
    if (connect(fd, (struct sockaddr *) &address, sizeof address) < 0 && errno == ECONNREFUSED) {
        (void) unlinkat(dir_fd, name, 0);
        (void) unlink(service_path("/tmp", name, ".lock").text);
    }
    close(fd);
}

void service_files_sweep(const Service *service) {
    folder_visit(AT_FDCWD, service_path(SERVICE_DATA, service->name, "").text, leftover_remove, 1);
    folder_visit(AT_FDCWD, "/tmp", dead_socket_remove, 0);
}
