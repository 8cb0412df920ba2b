/* Reads a patch before anything else does: refuses the dangerous, and points out the doubtful. */
#pragma once

#include "config/project.h"
#include "git/patch.h"

enum { GUARD_FILE_LIMIT = 100, GUARD_SIZE_LIMIT = 1024 * 1024 };

/* Everything is borrowed. */
typedef struct Guard {
    const Project *project; /* Its "protect", "allow", "generated", "setup" and "checks". */
    const char *prefix;     /* A patch must stay in this folder; "" for the whole tree. */
    Repo *repo;
    const ObjectId *base;
} Guard;

/* Gives why the patch must not land, or NULL. The caller frees it. */
int guard_refusal(const Guard *guard, const Patch *patch, char **ret_reason, Error *err);

typedef enum Flag {
    FLAG_CHANGES_TESTS = 1 << 0,
    FLAG_CHANGES_CHECK = 1 << 1,
    FLAG_EXECUTABLE = 1 << 2,
    FLAG_REVERT = 1 << 3,
    FLAG_GUESS = 1 << 4,
} Flag;
#define FLAG_LAST FLAG_GUESS

/* The flags that one file's change raises by itself. */
unsigned guard_flags(const Guard *guard, const PatchFile *file);

bool guard_is_generated(const Guard *guard, const char *path);

const char *flag_name(Flag flag);
/* An array of their names. The caller owns it. */
json_t *flags_to_json(unsigned flags);
/* The reverse. Unknown names are passed over. */
unsigned flags_from_json(const json_t *names);
