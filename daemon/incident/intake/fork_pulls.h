/* A pull from a fork is a stranger's code. darn runs it only once a writer has asked, and only the commit that the
 * writer saw. Call these inside a transaction. */
#pragma once

#include "incident/intake/arrival.h"

/* Notes the head of the finding's pull, and a writer's request for it. False, having ended the arrival, if the request
 * is for another commit. */
bool fork_pull_note(Arrival *arrival);

/* True unless the finding's pull is a fork's that nobody asked for; the arrival is then ended. */
bool fork_pull_is_allowed(Arrival *arrival);
