/* How darn-sandboxd runs a sandbox's services: as ordinary commands, which call process 1's program again.
 *
 *     INIT_PATH start WORDS...   starts the service unless it runs, and exits 0 once it is ready; otherwise it prints
 *                                the end of the log and a line with the cause
 *     INIT_PATH stop NAME        returns once it has ended
 *
 * All that is known of a running service lies inside its container, and so ends with it. */
#pragma once

/* The places in the argument vector. What a service does not have is "". */
enum {
    SERVICE_WORD_VERB = 1,
    SERVICE_WORD_NAME,
    SERVICE_WORD_USER,
    SERVICE_WORD_TIMEOUT_USEC,
    SERVICE_WORD_PORT,
    SERVICE_WORD_READY,
    SERVICE_WORD_INIT,
    SERVICE_WORD_SEED,
    SERVICE_WORD_RUN,
    SERVICE_WORD_COUNT,
};

/* Each holds a folder NAME for every service. */
#define SERVICE_DATA "/var/lib/darn-services"
#define SERVICE_RUN "/run/darn"
/* Holds NAME.log, the older NAME.log.1, and NAME.state: "starting", "running", "stopped", or "failed " and why. */
#define SERVICE_LOGS "/var/log/darn"
#define SERVICE_LOG_LIMIT (512 * 1024)
#define SERVICE_STOP_GRACE_SEC 10
