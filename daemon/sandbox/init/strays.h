/* Ending a command's processes where a keeper cannot adopt orphans, as under older gVisor. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* For a keeper: kills the session of 'command', and its descendants while their parents live. With 'orphans', and no
 * other command running, it also kills whatever has left both. Returns once they are dead. */
void strays_kill(pid_t command, bool orphans);
