#include "config/document.h"

#include <sys/param.h>
#include <yaml.h>

#include "base/quantity.h"
#include "base/text.h"

#define DEPTH_LIMIT 32
#define WEIGHT_LIMIT (8 * MIB)
#define NODE_WEIGHT 32
#define NO_BREAK_SPACE "\u00a0"

typedef struct Parser {
    const char *origin;
    const Buffer *text;
    yaml_parser_t yaml;
    yaml_event_t event;
    Document *document;
    json_t *anchors; /* Name to index in the document. A node enters once it is complete, so there are no cycles. */
    size_t weight;
    bool foreign;
    Error *err;
} Parser;

#define parser_fail(parser, line, format, ...)                                                                         \
    error_set((parser)->err, -EINVAL, "%s:%zu: " format, (parser)->origin, (size_t) (line), ##__VA_ARGS__)

static int node_parse(Parser *parser, unsigned depth, const Node **ret_node);

static size_t line_of_offset(const Buffer *text, size_t offset) {
    size_t line = 1;
    for (size_t i = 0; i < offset && i < text->size; i++)
        line += text->data[i] == '\n';
    return line;
}

/* Where that line starts; "" past the end. */
static const char *line_at(const Buffer *text, size_t line) {
    const char *at = buffer_text(text);
    for (; *at && line > 1; line--) {
        at += strcspn(at, "\n");
        at += *at == '\n';
    }
    return at;
}

/* Text copied from a web page has these. They look like spaces, but neither YAML nor the shell takes them for one. */
static int no_break_space_fail(Parser *parser, size_t line) {
    return parser_fail(parser, line, "there is a no-break space (U+00A0) here; type a plain space, or quote the value");
}

static int syntax_fail(Parser *parser) {
    const yaml_parser_t *yaml = &parser->yaml;
    const char *problem = yaml->problem ? yaml->problem : "out of memory";
    size_t line = yaml->problem_mark.line + 1, start = yaml->context_mark.line + 1;

    if (yaml->error == YAML_READER_ERROR)
        return parser_fail(parser, line_of_offset(parser->text, yaml->problem_offset),
                           "%s; the file must be text, saved as UTF-8", problem);
    /* A key that is followed by one is noticed only on the next line. */
    for (size_t near = line > 1 ? line - 1 : line; near <= line; near++) {
        const char *at = line_at(parser->text, near);
        if (memmem(at, strcspn(at, "#\n"), NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)))
            return no_break_space_fail(parser, near);
    }
    const char *at = line_at(parser->text, line);
    if (at[strspn(at, " ")] == '\t')
        return parser_fail(parser, line, "this line is indented with a tab; YAML takes only spaces");
    SCOPED(memory_release) char *context = yaml->context ? xformat(" %s from line %zu", yaml->context, start) : NULL;
    return parser_fail(parser, line,
                       "not valid YAML: %s%s; check the indentation, and put quotes around a value that holds ': ' or "
                       "starts with punctuation",
                       problem, context ? context : "");
}

static int event_next(Parser *parser) {
    yaml_event_delete(&parser->event);
    return yaml_parser_parse(&parser->yaml, &parser->event) ? 0 : syntax_fail(parser);
}

static size_t event_line(const Parser *parser) {
    return parser->event.start_mark.line + 1;
}

static Node *node_new(Parser *parser, NodeKind kind) {
    Node *node = xalloc(sizeof *node);

    *node = (Node){.kind = kind, .line = event_line(parser)};
    *ARRAY_PUSH(parser->document->nodes, parser->document->count) = node;
    return node;
}

static int weight_add(Parser *parser, size_t weight) {
    size_t limit = MAX(WEIGHT_LIMIT, 4 * parser->text->size);

    parser->weight += weight;
    if (parser->weight > limit)
        return parser_fail(parser, event_line(parser), "with its aliases written out, the file is larger than %s",
                           size_text(limit).text);
    return 0;
}

static int alias_parse(Parser *parser, const Node **ret_node) {
    const char *name = (const char *) parser->event.data.alias.anchor;
    const json_t *index = json_object_get(parser->anchors, name);

    if (!index)
        return parser_fail(parser, event_line(parser), "'*%.60s' names no anchor that ends above it", name);
    *ret_node = parser->document->nodes[json_integer_value(index)];
    return weight_add(parser, (*ret_node)->weight);
}

static int scalar_parse(Parser *parser, Node *node) {
    const char *text = (const char *) parser->event.data.scalar.value;
    size_t length = parser->event.data.scalar.length;

    if (strlen(text) != length)
        return parser_fail(parser, node->line, "a value holds a NUL character");
    bool plain = parser->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE && !parser->event.data.scalar.tag;
    if (plain && !parser->foreign && strstr(text, NO_BREAK_SPACE))
        return no_break_space_fail(parser, node->line);
    if (plain && (length == 0 || text_equal(text, "~") || strcasecmp(text, "null") == 0))
        node->kind = NODE_NULL;
    node->text = xstrdup(text);
    node->plain = plain;
    return weight_add(parser, length);
}

static int list_parse(Parser *parser, unsigned depth, Node *list) {
    for (;;) {
        int r = event_next(parser);
        if (r < 0 || parser->event.type == YAML_SEQUENCE_END_EVENT)
            return r;
        Member item = {.line = event_line(parser)};
        r = node_parse(parser, depth + 1, &item.value);
        if (r < 0)
            return r;
        *ARRAY_PUSH(list->members, list->count) = item;
    }
}

/* 'lines' maps each key so far to its line. */
static void member_add(Node *map, json_t *lines, const Member *member) {
    json_set_int(lines, member->key, (int64_t) member->line);
    *ARRAY_PUSH(map->members, map->count) = *member;
}

/* A key that the map has already wins, so earlier sources win over later ones. */
static int map_merge(Parser *parser, Node *map, json_t *lines, const Member *merge) {
    bool several = merge->value->kind == NODE_LIST;

    for (size_t i = 0; i < (several ? merge->value->count : 1); i++) {
        const Node *source = several ? merge->value->members[i].value : merge->value;
        if (source->kind != NODE_MAP)
            return parser_fail(parser, merge->line, "'<<' takes a mapping or a list of mappings");
        FOR_EACH_MEMBER (member, source)
            if (!json_object_get(lines, member->key))
                member_add(map, lines, member);
    }
    return 0;
}

static int pair_parse(Parser *parser, unsigned depth, Member *ret_member) {
    const Node *key = NULL;

    ret_member->line = event_line(parser);
    int r = node_parse(parser, depth + 1, &key);
    if (r < 0)
        return r;
    if (!key->text)
        return parser_fail(parser, ret_member->line,
                           "a key must be text; put quotes around a value that starts with {");
    ret_member->key = key->text;
    r = event_next(parser);
    return r < 0 ? r : node_parse(parser, depth + 1, &ret_member->value);
}

static int map_parse(Parser *parser, unsigned depth, Node *map) {
    SCOPED(json_release) json_t *lines = json_object();
    Member merge = {0};

    for (;;) {
        int r = event_next(parser);
        if (r < 0)
            return r;
        if (parser->event.type == YAML_MAPPING_END_EVENT)
            return merge.value ? map_merge(parser, map, lines, &merge) : 0;

        Member member = {0};
        r = pair_parse(parser, depth, &member);
        if (r < 0)
            return r;
        bool merges = text_equal(member.key, "<<");
        size_t first = merges ? merge.line : (size_t) json_get_int(lines, member.key);
        if (first > 0 && !parser->foreign)
            return parser_fail(parser, member.line, "duplicate key '%.60s'; the first is on line %zu", member.key,
                               first);
        if (merges)
            merge = member;
        else
            member_add(map, lines, &member);
    }
}

typedef struct Opening {
    NodeKind kind;
    const yaml_char_t *anchor, *tag;
} Opening;

static Opening opening_of(const yaml_event_t *event) {
    if (event->type == YAML_SEQUENCE_START_EVENT)
        return (Opening){NODE_LIST, event->data.sequence_start.anchor, event->data.sequence_start.tag};
    if (event->type == YAML_MAPPING_START_EVENT)
        return (Opening){NODE_MAP, event->data.mapping_start.anchor, event->data.mapping_start.tag};
    return (Opening){NODE_SCALAR, event->data.scalar.anchor, event->data.scalar.tag};
}

/* Parses the node that the current event opens, and leaves the parser on its last event. */
static int node_parse(Parser *parser, unsigned depth, const Node **ret_node) {
    if (parser->event.type == YAML_ALIAS_EVENT)
        return alias_parse(parser, ret_node);
    if (depth > DEPTH_LIMIT)
        return parser_fail(parser, event_line(parser), "nested more than %d levels deep", DEPTH_LIMIT);

    /* In `check: ! grep -q bug log` the shell's negation is a tag to YAML. Dropping it would invert the check. */
    Opening opening = opening_of(&parser->event);
    bool is_reference =
        parser->foreign && opening.kind == NODE_LIST && text_equal((const char *) opening.tag, "!reference");
    if (opening.tag && !is_reference && !text_after((const char *) opening.tag, "tag:yaml.org,2002:"))
        return parser_fail(parser, event_line(parser), "YAML reads '%.60s' as a tag; put quotes around the whole value",
                           opening.tag);

    SCOPED(memory_release) char *anchor = opening.anchor ? xstrdup((const char *) opening.anchor) : NULL;
    size_t index = parser->document->count, weight_before = parser->weight;
    Node *node = node_new(parser, opening.kind);
    node->is_reference = is_reference;
    int r = opening.kind == NODE_SCALAR ? scalar_parse(parser, node)
            : opening.kind == NODE_LIST ? list_parse(parser, depth, node)
                                        : map_parse(parser, depth, node);
    if (r >= 0)
        r = weight_add(parser, NODE_WEIGHT);
    node->weight = parser->weight - weight_before;
    if (anchor)
        json_set_int(parser->anchors, anchor, (int64_t) index);
    *ret_node = node;
    return r;
}

/* Empty documents, as a stray "---" makes, do not count. */
static int stream_parse(Parser *parser) {
    Document *document = parser->document;

    document->root = node_new(parser, NODE_NULL);
    for (;;) {
        int r = event_next(parser);
        if (r < 0 || parser->event.type == YAML_STREAM_END_EVENT)
            return r;
        if (parser->event.type != YAML_DOCUMENT_START_EVENT)
            continue;

        const Node *root = NULL;
        size_t line = event_line(parser);
        r = event_next(parser);
        if (r >= 0)
            r = node_parse(parser, 1, &root);
        if (r < 0)
            return r;
        if (root->kind != NODE_NULL && document->root->kind != NODE_NULL) {
            if (!parser->foreign || document->header || !node_find(document->root, "spec"))
                return parser_fail(parser, line, "a second YAML document starts here; the file may hold only one");
            document->header = document->root;
        }
        if (root->kind != NODE_NULL)
            document->root = root;
    }
}

static int text_parse(const char *origin, const Buffer *text, bool foreign, Document *ret_document, Error *err) {
    SCOPED(json_release) json_t *anchors = json_object();
    Parser parser = {
        .origin = origin, .text = text, .document = ret_document, .anchors = anchors, .foreign = foreign, .err = err};
    const unsigned char *data = (const unsigned char *) buffer_text(text);

    *ret_document = (Document){0};
    if (!yaml_parser_initialize(&parser.yaml))
        return error_add(err, -ENOMEM, "cannot read %s", origin);
    yaml_parser_set_input_string(&parser.yaml, data, text->size);
    /* libyaml knows UTF-16 only by its byte order mark; YAML also knows it by the NUL in the first character. */
    if (text->size >= 2 && !data[0] != !data[1])
        yaml_parser_set_encoding(&parser.yaml, data[0] ? YAML_UTF16LE_ENCODING : YAML_UTF16BE_ENCODING);

    int r = stream_parse(&parser);
    yaml_event_delete(&parser.event);
    yaml_parser_delete(&parser.yaml);
    return r;
}

int document_parse(const char *origin, const Buffer *text, Document *ret_document, Error *err) {
    return text_parse(origin, text, false, ret_document, err);
}

int document_parse_foreign(const char *origin, const Buffer *text, Document *ret_document, Error *err) {
    return text_parse(origin, text, true, ret_document, err);
}

void document_release(Document *document) {
    for (size_t i = 0; i < document->count; i++) {
        free(document->nodes[i]->text);
        free(document->nodes[i]->members);
        free(document->nodes[i]);
    }
    free(document->nodes);
    *document = (Document){0};
}

const Member *node_find(const Node *map, const char *key) {
    FOR_EACH_MEMBER (member, map)
        if (text_equal(member->key, key))
            return member;
    return NULL;
}

Member node_find_or_empty(const Node *map, const char *key) {
    static const Node empty = {.kind = NODE_MAP};
    const Member *member = node_find(map, key);

    return member ? *member : (Member){key, map->line, &empty};
}

json_t *node_to_json(const Node *node) {
    if (node->kind == NODE_NULL || node->kind == NODE_SCALAR)
        return node->kind == NODE_NULL ? json_null() : json_text(node->text);
    json_t *value = node->kind == NODE_LIST ? json_array() : json_object();
    FOR_EACH_MEMBER (member, node) {
        if (member->key)
            json_object_set_new(value, member->key, node_to_json(member->value));
        else
            json_array_append_new(value, node_to_json(member->value));
    }
    return value;
}
