/* Gives the files of one repository, the project's or a submodule's, the content that a work tree has. */
#pragma once

#include "git/content/attributes.h"
#include "git/content/content.h"

typedef struct Level {
    Repo *top; /* The project's repository. */
    Repo *repo;
    const ContentSource *source;
    const ContentVisitor *visitor;
    const char *folder;  /* In the whole work tree; "" for the top. */
    const char *address; /* Where it is fetched from. May be NULL. */
    int depth;
    size_t *module_count; /* So far, in the whole work tree. */
} Level;

/* A path of the level's repository in the whole work tree. The caller frees it. */
char *level_path(const Level *level, const char *path);
/* Whether the source leaves that out, of which the visitor is then told. */
bool level_leaves_out(const Level *level, const char *whole_path);

typedef struct StoredFile {
    const char *path;
    EntryMode mode;
    ObjectId id;
    const FileRules *rules;
} StoredFile;

/* Visits regular files of 'commit', which 'attributes' were read for. */
int filters_visit(const Level *level, const ObjectId *commit, const Attributes *attributes, const StoredFile *files,
                  size_t count, Error *err);

/* Whether a filter is git-crypt's, and whether it has encrypted a blob. */
bool crypt_is_filter(const char *name);
bool crypt_is_encrypted(const Buffer *blob);

/* The file in which a supplement holds what the filter made of the blob 'stored' at 'path'. */
ObjectId supplement_file_name(const char *path, const ObjectId *stored);
