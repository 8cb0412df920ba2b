/* What a failure's output comes down to, for people, models and memory. */
#pragma once

#include "stages/results/results.h"

enum { EXCERPT_BYTES = 4000 };

typedef struct FailureDigest {
    char *excerpt; /* Printable lines, at most EXCERPT_BYTES in all. The caller frees it. */
    char fingerprint[17];
    bool steady;         /* Only a compiler, linter or formatter complains, and those do not by chance. */
    bool is_vague;       /* No error was recognised, so the fingerprint is that of the last lines. */
    bool has_complaints; /* One of those complains, perhaps among other failures. */
} FailureDigest;

/* All but the log may be left out. */
typedef struct FailureOutput {
    const char *log; /* Any bytes, such as a check's output or a CI job's. */
    size_t size;
    const TestResults *tests; /* Those of its reports; without them, the log's own are read. */
    const Strings *known;     /* Sorted: failed tests to overlook. */
    const char *origin;       /* Tells failures apart whose output is not recognised: the check's name, say. */
} FailureOutput;

FailureDigest failure_digest(const FailureOutput *output);
