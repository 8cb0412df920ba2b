#include "sandbox/service/storage/history.h"

#include "base/quantity.h"
#include "base/text.h"
#include "sandbox/client.h"

Tag *history_find(const TagHistory *history, const char *name) {
    Tag *tag = history->tags;
    while (tag && !text_equal(tag->name, name))
        tag = tag->next;
    return tag;
}

size_t history_count(const TagHistory *history) {
    size_t count = 0;
    for (const Tag *tag = history->tags; tag; tag = tag->next)
        count += !text_equal(tag->name, TAG_ORIGIN);
    return count;
}

Tag *history_add(TagHistory *history, const char *name, Volume *frozen, json_t *labels) {
    Tag **link = &history->tags;
    while (*link)
        link = &(*link)->next;
    *link = xalloc(sizeof **link);
    **link = (Tag){xstrdup(name), volume_ref(frozen), json_incref(labels), realtime_usec(), history->head, NULL};
    return history->head = *link;
}

void history_remove(TagHistory *history, Tag *tag) {
    if (history->head == tag)
        history->head = tag->parent;
    for (Tag **link = &history->tags; *link; link = &(*link)->next) {
        if (*link == tag && !(*link = tag->next))
            break;
        if ((*link)->parent == tag)
            (*link)->parent = tag->parent;
    }
}

void tag_free(Tag *tag) {
    volume_unref(tag->volume);
    json_decref(tag->labels);
    free(tag->name);
    free(tag);
}

void history_fork(const TagHistory *parent, Volume *frozen, TagHistory *ret_history) {
    const Tag *source = history_find(parent, SANDBOX_SOURCE_TAG);

    *ret_history = (TagHistory){0};
    if (source) {
        history_add(ret_history, source->name, source->volume, source->labels)->created_usec = source->created_usec;
        if (history_common(parent, source) != source)
            ret_history->head = NULL;
    }
    history_add(ret_history, TAG_ORIGIN, frozen, NULL);
}

const Tag *history_common(const TagHistory *history, const Tag *tag) {
    for (; tag; tag = tag->parent)
        for (const Tag *ours = history->head; ours; ours = ours->parent)
            if (ours == tag)
                return tag;
    return NULL;
}

void history_release(TagHistory *history) {
    for (Tag *tag; (tag = history->tags); tag_free(tag))
        history->tags = tag->next;
    history->head = NULL;
}
