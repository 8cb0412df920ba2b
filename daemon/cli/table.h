/* Aligned columns. Cells are added row by row, and may hold anyone's text. */
#pragma once

#include "base/quantity.h"
#include "cli/output.h"
#include "words/phrases.h"

typedef struct TableCell {
    char *text;
    Style style;
} TableCell;

/* Starts as {.columns = N}, or zeroed and then given a header. */
typedef struct Table {
    size_t columns;
    size_t indent;
    bool clip;      /* On a terminal, shorten the last column to keep each row on one line. */
    Renderer words; /* For the pieces that cells are made of. */
    TableCell *cells;
    size_t count;
} Table;

/* Sets the columns and adds their titles, which end with NULL. */
__attribute__((sentinel)) void table_header(Table *table, const char *title, ...);
PRINTF_LIKE(3, 4) void table_cell(Table *table, Style style, const char *format, ...);
/* A cell with the text, or with "-" if that is empty. */
void table_text(Table *table, Style style, const char *text);
/* A row of two cells, unless the text is empty. */
void table_fact(Table *table, const char *label, Style style, const char *text);

void table_print(const Table *table, FILE *stream);
/* The same under a heading, unless it is empty. */
void table_print_section(const Table *table, const char *heading, FILE *stream);
void table_release(Table *table);

#define SHORT_SHA 10
#define SHORT_DIGEST 12

/* How a column shows the value under its key. All but the first three show "-" for none. */
typedef enum CellKind {
    CELL_TEXT,
    CELL_STATUS, /* In the colour of style_of_status(). */
    CELL_COUNT,
    CELL_OPTIONAL,
    CELL_NUMBER, /* Of which 0 is none. */
    CELL_COMMIT,
    CELL_DIGEST,
    CELL_LIST,
} CellKind;

/* One column of a table that has a row for each object of an array. Lists of them end with a zeroed one. */
typedef struct Column {
    const char *title, *key;
    CellKind kind;
    Style style;
    void (*add)(Table *table, const json_t *row); /* In place of a key: adds the one cell. */
} Column;

/* Adds the titles, in that style, and the rows. */
void table_fill(Table *table, const Column *columns, Style style, const json_t *rows);

/* The "age_seconds" of an object. */
ShortText age_text(const json_t *object);
/* A Column's 'add' for that. */
void table_age(Table *table, const json_t *row);

/* What a command that lists things prints. */
typedef struct RowList {
    const char *none; /* In place of an empty table. */
    bool clip;
    Column columns[10];
} RowList;

/* Prints the rows on standard output, as a document if 'json'. Returns EXIT_DONE. */
int row_list_print(const RowList *list, bool json, const json_t *rows);
