/* How the service talks to process 1 of a sandbox, over the packet socket that is its standard input.
 *
 * Process 1 sends one byte when it is ready. Each packet to it is an InitRequest with INIT_FD_COUNT descriptors.
 * On the command's own channel the service may send one byte, which kills the command and all it started; the answer
 * is one byte, the status. The service closes the channel once it has read the output. */
#pragma once

#include <stdint.h>

#define INIT_PATH "/.darn-init"
/* A folder of Unix sockets, to which process 1 relays the connections made to the proxy port. */
#define INIT_DOOR "/.darn-door"

typedef struct InitRequest {
    uint32_t id; /* Both user and group. */
    uint32_t argument_count, variable_count;
    uint32_t kill_leftovers;
} InitRequest;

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
