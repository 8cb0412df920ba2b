/* Cuts TOML into its lines and the strings of its arrays, with their places in the text. It takes any bytes, and
 * neither checks nor decodes them. */
#pragma once

#include "base/buffer.h"

typedef enum TomlKind {
    TOML_HEADER,
    TOML_LINE, /* Any other that is not blank or a comment. */
    TOML_ITEM, /* A string that is not empty, directly in an entry's array or inline table. It follows its line. */
} TomlKind;

typedef struct TomlPart {
    TomlKind kind;
    size_t start, end; /* A line is without its indent and its end; an item is with its quotes. */
    char *text;
    const char *header; /* The text of its table's header, or "". */
    const char *entry;  /* The text of the line on which its "key = value" starts; "" for a header. */
} TomlPart;

/* Starts zeroed. It borrows nothing from the text. */
typedef struct Toml {
    TomlPart *parts;
    size_t count;
} Toml;

#define FOR_EACH_TOML_PART(name, toml)                                                                                 \
    for (const TomlPart *(name) = (toml)->parts; (name) && (name) < (toml)->parts + (toml)->count; (name)++)

void toml_read(const Buffer *text, Toml *ret_toml);
void toml_release(Toml *toml);
