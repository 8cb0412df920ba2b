/* How the service talks to process 1 of a sandbox, over the packet socket that is its standard input.
 *
 * Process 1 sends one byte when it is ready. Each packet to it is an InitRequest with INIT_FD_COUNT descriptors.
 * On the command's own channel the service may send a struct winsize for its terminal, or one byte, which kills the
 * command and all it started; the answer is one byte, the status. The service closes the channel once it has read the
 * output. */
#pragma once

#include <stdint.h>
#include <sys/ioctl.h>

#define INIT_PATH "/.darn-init"
/* The folder of the Unix socket to which process 1 relays the connections made to the proxy port. */
#define INIT_GATEWAY_FOLDER "/.darn-door"
#define INIT_GATEWAY_SOCKET "proxy"

typedef struct InitRequest {
    uint32_t id; /* Both user and group. */
    uint32_t argument_count, variable_count;
    uint32_t kill_leftovers;
    uint32_t proxy_port; /* Not 0 starts the relay. */
    uint32_t terminal;
    struct winsize window;
    uint32_t handover; /* Not 0 is no command, and comes with no descriptors. */
} InitRequest;

/* A handover readies the sandbox for a dump. The first makes process 1 hang up and listen on a socket of its own, whose
 * other end it keeps at this descriptor for the service to copy, also after a restore. The rest are answered. */
#define INIT_SERVICE_END 63
enum { INIT_HANDOVER_BEGIN = 1, INIT_HANDOVER_END /* After a dump or a restore; has no answer. */ };
enum { INIT_HANDOVER_READY = 1, INIT_HANDOVER_CONNECTED, INIT_HANDOVER_FAILED };

enum {
    INIT_FD_STDIN,
    INIT_FD_STDOUT,
    INIT_FD_STDERR,
    INIT_FD_STDOUT_READER,
    INIT_FD_STDERR_READER,
    INIT_FD_CHANNEL,
    INIT_FD_WORDS, /* A file of NUL-terminated strings: the directory, the arguments, the variables. */
    INIT_FD_COUNT,
};

/* How darn-sandboxd runs a sandbox's services: as ordinary commands, which call process 1's program again.
 *
 *     INIT_PATH start WORDS...   starts the service unless it runs, and exits 0 once it is ready; otherwise it prints
 *                                the end of the log and a line with the cause
 *     INIT_PATH stop NAME        returns once it has ended
 *
 * All that is known of a running service lies inside its container, and so ends with it. */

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
