/* Starts libgit2, for local repositories only. */
#include <dlfcn.h>

#include "base/quantity.h"
#include "git/objects.h"

static _Thread_local bool starting;

/* Built with Mbed TLS, as in Debian 12, libgit2 parses all of the system's certificates as it starts, which takes
 * longer than most jobs. It has no option against that, and fetching is left to git. Any other caller is passed on. */
int mbedtls_x509_crt_parse_file(void *chain, const char *path);
int mbedtls_x509_crt_parse_file(void *chain, const char *path) {
    if (starting)
        return 0;
    int (*parse)(void *, const char *) = dlsym(RTLD_NEXT, __func__);
    return parse ? parse(chain, path) : -1;
}

static void library_configure(void) {
    starting = true;
    git_libgit2_init();
    starting = false;
    git_libgit2_opts(GIT_OPT_SET_OWNER_VALIDATION, 0);
    /* By default a folder of more than about 100 files is parsed again at each look-up. */
    git_libgit2_opts(GIT_OPT_SET_CACHE_OBJECT_LIMIT, GIT_OBJECT_TREE, (size_t) (32 * MIB));
    git_libgit2_opts(GIT_OPT_SET_CACHE_MAX_SIZE, (ssize_t) (64 * MIB));
    git_libgit2_opts(GIT_OPT_SET_SEARCH_PATH, GIT_CONFIG_LEVEL_SYSTEM, "");
    git_libgit2_opts(GIT_OPT_SET_SEARCH_PATH, GIT_CONFIG_LEVEL_XDG, "");
    git_libgit2_opts(GIT_OPT_SET_SEARCH_PATH, GIT_CONFIG_LEVEL_GLOBAL, "");
}

void library_start(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, library_configure);
}

int library_error(Error *err, const char *doing) {
    const git_error *cause = git_error_last();
    return error_set(err, -EIO, "%s: %s", doing, cause ? cause->message : "libgit2 gave no reason");
}
