#include "stages/common/interrupt.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/text.h"
#include "sandbox/client.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool interrupted;
static Strings tracked;
static char *state_path;
static sigset_t stops;

static void *watch(void *unused) {
    SandboxClient *client = NULL;
    int number = 0;

    (void) sigwait(&stops, &number);
    interrupted = true;
    /* The lock holds the owners in interrupt_forget(), so theirs is the last connection, which awaits the service. */
    HOLD(&lock);
    if (tracked.count > 0 && sandbox_connect(state_path, &client, IGNORE_ERROR("they end with the process")) >= 0) {
        FOR_EACH_STRING (name, &tracked)
            (void) sandbox_destroy(client, name, IGNORE_ERROR("they end with the process"));
        sandbox_disconnect(client);
    }
    return unused;
}

int interrupt_watch(const char *state, Error *err) {
    pthread_t thread;

    state_path = xstrdup(state);
    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &stops, NULL);
    int r = -pthread_create(&thread, NULL, watch, NULL);
    if (r < 0)
        return error_add(err, r, "cannot watch for signals");
    pthread_detach(thread);
    return 0;
}

int interrupt_check(Error *err) {
    return interrupted ? error_set(err, -EINTR, "interrupted") : 0;
}

int interrupt_track(const char *sandbox, Error *err) {
    HOLD(&lock);
    strings_add(&tracked, sandbox);
    return interrupt_check(err);
}

void interrupt_forget(const char *sandbox) {
    HOLD(&lock);
    for (size_t i = 0; i < tracked.count; i++) {
        if (!text_equal(tracked.items[i], sandbox))
            continue;
        free(tracked.items[i]);
        tracked.items[i] = tracked.items[--tracked.count];
        tracked.items[tracked.count] = NULL;
        break;
    }
}
