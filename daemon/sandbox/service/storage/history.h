/* The frozen states that a sandbox keeps: its tags, and the state that it was forked from. A rollback makes them a
 * tree. The back end compares only a volume with its ancestor, so each state remembers which one it came from. */
#pragma once

#include "base/json.h"
#include "sandbox/service/storage/volume.h"

/* The state at the fork is a tag with this name, which no caller can give. */
#define TAG_ORIGIN ""

typedef struct Tag {
    char *name;
    Volume *volume;
    json_t *labels;
    uint64_t created_usec;
    struct Tag *parent; /* Its nearest kept ancestor, or NULL. */
    struct Tag *next;   /* In the order of their making. */
} Tag;

/* Starts zeroed. */
typedef struct TagHistory {
    Tag *tags;
    Tag *head; /* The nearest kept ancestor of the sandbox's files, or NULL. */
} TagHistory;

Tag *history_find(const TagHistory *history, const char *name);
size_t history_count(const TagHistory *history);
/* Adds a child of the head, which becomes the head. It takes references of its own. */
Tag *history_add(TagHistory *history, const char *name, Volume *frozen, json_t *labels);
/* Unlinks the tag, which the caller then frees. */
void history_remove(TagHistory *history, Tag *tag);
void tag_free(Tag *tag);
/* Starts the history of a fork that was made from 'frozen'. */
void history_fork(const TagHistory *parent, Volume *frozen, TagHistory *ret_history);
/* The latest state that both the tag and the sandbox's files descend from, or NULL. */
const Tag *history_common(const TagHistory *history, const Tag *tag);
void history_release(TagHistory *history);
