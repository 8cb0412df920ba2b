/* YAML as a tree that remembers its lines. Scalars stay text: the key that holds one decides what it means. */
#pragma once

#include "base/json.h"

typedef enum NodeKind { NODE_NULL, NODE_SCALAR, NODE_LIST, NODE_MAP } NodeKind;

typedef struct Node Node;

/* An item of a list, or a key of a map with its value. */
typedef struct Member {
    const char *key; /* NULL in a list. */
    size_t line;
    const Node *value;
} Member;

struct Node {
    NodeKind kind;
    size_t line;
    char *text;      /* Of a scalar or a null: valid UTF-8, without NUL. */
    Member *members; /* Keys are unique, and those of "<<" are merged in. */
    size_t count;
    bool plain;        /* A scalar without quotes. */
    bool is_reference; /* A list with GitLab's tag `!reference`. */
    size_t weight;     /* Roughly the bytes that it would take with every alias written out. */
};

#define FOR_EACH_MEMBER(name, node)                                                                                    \
    for (const Member *(name) = (node)->members; (name) && (name) < (node)->members + (node)->count; (name)++)

/* Starts zeroed, and owns every node. An alias is the very node of its anchor. */
typedef struct Document {
    const Node *root;
    const Node *header; /* A document before the root, or NULL. */
    Node **nodes;
    size_t count;
} Document;

/* Takes UTF-8 or UTF-16. Refuses more than 32 levels, aliases that expand past 8 MiB and four times the text,
 * duplicate keys, tags and a second document, each with -EINVAL and "ORIGIN:LINE: cause". Release the document also
 * after a failure. */
int document_parse(const char *origin, const Buffer *text, Document *ret_document, Error *err);
/* For CI's files, which are read as CI reads them. It also takes `!reference`, a header and no-break spaces, and of
 * duplicate keys the last. */
int document_parse_foreign(const char *origin, const Buffer *text, Document *ret_document, Error *err);
void document_release(Document *document);

/* NULL if the key is absent. */
const Member *node_find(const Node *map, const char *key);
/* The same, with an empty mapping for an absent key. */
Member node_find_or_empty(const Node *map, const char *key);

/* Every scalar becomes a string. The caller owns the result. */
json_t *node_to_json(const Node *node);
