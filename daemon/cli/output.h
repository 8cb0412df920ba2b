/* Printing for people and for scripts. Text from a project, a fixer or CI goes through these, never through printf. */
#pragma once

#include <stdio.h>

#include "base/json.h"

typedef enum Style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_DIM,
    STYLE_RED,
    STYLE_GREEN,
    STYLE_YELLOW,
    STYLE_CYAN,
} Style;

/* A terminal that can move its cursor. */
bool stream_is_terminal(FILE *stream);
/* The terminal's width; 0 if it is none or does not say. */
size_t stream_columns(FILE *stream);

/* The colour of a verdict, an outcome, or the state of an incident or a stage. */
Style style_of_status(const char *status);

/* Prints the result as text_printable() leaves it, with its newlines, in colour where the stream has it. */
PRINTF_LIKE(3, 4) void print_styled(FILE *stream, Style style, const char *format, ...);

/* Prints a diff to read: printable, and coloured where the stream has colour. */
void print_diff(FILE *stream, const char *diff, size_t size);

/* Prints the one document of --json on standard output, without strings whose key ends in "_bytes". */
void print_json(const json_t *value);

/* Prints the document if 'json', and otherwise the text, on standard output. Returns EXIT_DONE. */
PRINTF_LIKE(3, 4) int print_result(bool json, const json_t *document, const char *format, ...);

/* Prints a document's "patch_bytes" on standard output: as print_diff() does on a terminal, and exactly elsewhere. */
void print_patch(const json_t *document);
/* Prints each string of the array on standard output, on an indented line. */
void print_names(const json_t *names);
/* The open alerts, as `darn queue` and `darn show` print them first. */
void print_alerts(FILE *stream, const json_t *alerts);
