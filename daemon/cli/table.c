#include "cli/table.h"

#include <stdarg.h>
#include <wchar.h>

#include "base/text.h"

enum { GAP = 2, NARROWEST_CLIP = 16 };

void table_header(Table *table, const char *title, ...) {
    va_list titles;

    va_start(titles, title);
    for (; title; title = va_arg(titles, const char *)) {
        table->columns++;
        table_cell(table, STYLE_BOLD, "%s", title);
    }
    va_end(titles);
}

void table_cell(Table *table, Style style, const char *format, ...) {
    va_list args;

    va_start(args, format);
    SCOPED(memory_release) char *text = xformat_list(format, args);
    va_end(args);
    size_t size = strlen(text);
    while (size > 0 && text[size - 1] == ' ')
        size--;
    *ARRAY_PUSH(table->cells, table->count) = (TableCell){text_printable(text, size, false), style};
}

/* Returns the width of the longest start of 'text' that fits 'limit' columns; *ret_size is its length in bytes. */
static size_t width_within(const char *text, size_t limit, size_t *ret_size) {
    size_t width = 0, at = 0, size = strlen(text);

    while (at < size) {
        wchar_t character = 0;
        size_t length = mbrtowc(&character, text + at, size - at, &(mbstate_t){0});
        int columns = length > size ? 1 : wcwidth(character);
        size_t next = width + (columns < 0 ? 1 : (size_t) columns);
        if (next > limit)
            break;
        width = next;
        at += length > size ? 1 : length;
    }
    *ret_size = at;
    return width;
}

static size_t width_of(const char *text) {
    size_t size = 0;
    return width_within(text, SIZE_MAX, &size);
}

static void last_cell_print(const TableCell *cell, size_t room, FILE *stream) {
    size_t size = strlen(cell->text);
    bool clipped = width_of(cell->text) > room;

    if (clipped)
        width_within(cell->text, room - strlen("..."), &size);
    print_styled(stream, cell->style, "%.*s%s", (int) size, cell->text, clipped ? "..." : "");
}

static void row_print(const Table *table, const TableCell *cells, size_t count, const size_t *widths, FILE *stream) {
    size_t screen = table->clip ? stream_columns(stream) : 0, used = table->indent;

    while (count > 1 && !*cells[count - 1].text)
        count--;
    fprintf(stream, "%*s", (int) table->indent, "");
    for (size_t i = 0; i + 1 < count; i++) {
        print_styled(stream, cells[i].style, "%s", cells[i].text);
        fprintf(stream, "%*s", (int) (widths[i] - width_of(cells[i].text) + GAP), "");
        used += widths[i] + GAP;
    }
    last_cell_print(&cells[count - 1], screen >= used + NARROWEST_CLIP ? screen - used : SIZE_MAX, stream);
    fputc('\n', stream);
}

void table_print(const Table *table, FILE *stream) {
    SCOPED(memory_release) size_t *widths = xalloc(table->columns * sizeof *widths);

    for (size_t i = 0; i < table->count; i++) {
        size_t width = width_of(table->cells[i].text), *widest = &widths[i % table->columns];
        *widest = width > *widest ? width : *widest;
    }
    for (size_t i = 0; i + table->columns <= table->count; i += table->columns)
        row_print(table, table->cells + i, table->columns, widths, stream);
}

void table_release(Table *table) {
    for (size_t i = 0; i < table->count; i++)
        free(table->cells[i].text);
    free(table->cells);
    *table = (Table){0};
}
