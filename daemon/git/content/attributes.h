/* What a commit's .gitattributes do to files on their way into a work tree and back. Git itself converts, in an empty
 * folder that holds nothing but those rules. The only filters that it runs are those of the user's own configuration.
 */
#pragma once

#include "git/checkout/view.h"
#include "git/patch.h"

typedef struct FileRules {
    bool on_checkout; /* Line ends, `ident` or an encoding may make the work tree's file differ from the blob. */
    bool only_crlf;   /* Of those, only line ends do. */
    bool on_add;      /* They may change a file that is added. */
    char *filter;     /* Its name, or NULL. */
} FileRules;

/* Starts zeroed. */
typedef struct Attributes {
    View view;
    Repo *scratch;
    FileRules *rules;
    size_t count;
    Buffer overrides; /* The lines of info/attributes. */
} Attributes;

/* A checkout can have rules that no clone has: core.autocrlf, the user's attributes and info/attributes. This appends
 * them as text for the message of its snapshot, and nothing if there are none. */
int attributes_local_describe(const View *checkout, Buffer *out, Error *err);
/* Whether the commit rests on a snapshot that has some. */
bool attributes_has_local(Repo *repo, const ObjectId *commit);

/* Finds the rules of the paths. The .gitattributes that 'pending' changes count as changed; it may be NULL. Where no
 * such file applies, nothing is started. Release also after a failure. */
int attributes_read(Repo *repo, const ObjectId *commit, const Patch *pending, const Strings *paths,
                    Attributes *ret_attributes, Error *err);
/* The same with the local rules of the snapshot that 'raw' rests on. */
int attributes_read_local(Repo *repo, const ObjectId *commit, const ObjectId *raw, const Patch *pending,
                          const Strings *paths, Attributes *ret_attributes, Error *err);
void attributes_release(Attributes *attributes);

/* False if a .gitattributes names nothing that acts on a checkout. */
bool attributes_may_convert(const Buffer *rules);

/* Those of the path that was at 'index'. */
const FileRules *attributes_at(const Attributes *attributes, size_t index);

typedef struct Conversion {
    const char *path;
    Entry *file;         /* A regular file, which is converted in place. */
    const Entry *stored; /* For adding: what git has there so far. May be NULL. */
    const char *filter;  /* The filter to run as well, which the user must have defined; or NULL. */
} Conversion;

/* Blobs become the files of a work tree. */
int attributes_check_out(const Attributes *attributes, const Conversion *files, size_t count, Error *err);
/* The reverse. -EPROTO, with git's reason, for a file that git would not add. */
int attributes_add(const Attributes *attributes, const Conversion *files, size_t count, Error *err);

/* Appends, sorted, the names of the filters that the user's and the system's configuration define. */
int attributes_own_filters(Strings *out_names, Error *err);
