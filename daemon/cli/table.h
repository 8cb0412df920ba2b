/* Aligned columns. Cells are added row by row, and may hold anyone's text. */
#pragma once

#include "cli/output.h"

typedef struct TableCell {
    char *text;
    Style style;
} TableCell;

/* Starts as {.columns = N}, or zeroed and then given a header. */
typedef struct Table {
    size_t columns;
    size_t indent;
    bool clip; /* On a terminal, shorten the last column to keep each row on one line. */
    TableCell *cells;
    size_t count;
} Table;

/* Sets the columns and adds their titles, which end with NULL. */
__attribute__((sentinel)) void table_header(Table *table, const char *title, ...);
PRINTF_LIKE(3, 4) void table_cell(Table *table, Style style, const char *format, ...);
void table_print(const Table *table, FILE *stream);
void table_release(Table *table);
