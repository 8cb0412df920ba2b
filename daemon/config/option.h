/* How a part of darn declares the keys that it takes. */
#pragma once

#include "base/json.h"

/* Each says what the key holds once loaded. */
typedef enum OptionType {
    OPTION_TEXT,        /* A string that is not empty: a command, a URL. */
    OPTION_NAME,        /* A string that passes text_is_name(). */
    OPTION_PATH,        /* An absolute path; a relative one starts at the configuration file's folder. */
    OPTION_SECRET_FILE, /* The same, or credential:NAME, of a file that secret_read() accepts. Never the secret. */
    OPTION_BOOL,
    OPTION_INTEGER,
    OPTION_DURATION,   /* An integer of microseconds. */
    OPTION_SIZE,       /* An integer of bytes. */
    OPTION_TEXT_LIST,  /* An array of strings; one string alone is a list of one. */
    OPTION_TEXT_MAP,   /* An object of strings, such as environment variables. */
    OPTION_SECRET_MAP, /* An object of names and secret files. */
    OPTION_SECTION,    /* For the loader alone: a key with a structure of its own, which it reads separately. */
} OptionType;

/* Who gets a key of a project, and what it bears on. Without any, it stays with darnd, and a fix is verified again when
 * it changes. */
typedef enum OptionUse {
    OPTION_TO_WORKER = 1 << 0,
    OPTION_TO_SHELL = 1 << 1,   /* To the job that prepares a sandbox of a person or an agent, who can read it. */
    OPTION_NO_VERDICT = 1 << 2, /* It cannot change a verdict. Stored digests depend on this: see project_rules(). */
    OPTION_TO_SANDBOXES = OPTION_TO_WORKER | OPTION_TO_SHELL,
} OptionUse;

/* Tables end with a zeroed row. A key that is absent and has no fallback stays absent. */
typedef struct Option {
    const char *key;
    OptionType type;
    bool required;
    const char *fallback; /* As it would be written in the file. */
    int64_t least, most;  /* Bounds of a number; a 'most' of 0 is none. */
    /* Refuses a loaded value, saying why; the loader adds the file and line. May be NULL. */
    int (*check)(const json_t *value, Error *err);
    unsigned use; /* Of OptionUse. */
} Option;

/* The first member of every stage type, fixer and source. */
typedef struct ConfigKind {
    const char *name;
    const Option *options;
    /* The rest are for stage types. */
    bool publishes; /* It sends the fix to the remote. A stage of its name needs no entry, and follows no file event. */
    bool unattended; /* Its `approve` defaults to false. */
} ConfigKind;

/* Walks a table of kinds; NULL past its end. */
typedef const ConfigKind *(*ConfigKindAt)(size_t index);
