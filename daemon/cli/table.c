#include "cli/table.h"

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
    SCOPED(memory_release) char *text = FORMAT_ARGUMENTS(format);
    size_t size = strlen(text);
    while (size > 0 && text[size - 1] == ' ')
        size--;
    *ARRAY_PUSH(table->cells, table->count) = (TableCell){text_printable(text, size, false), style};
}

void table_text(Table *table, Style style, const char *text) {
    table_cell(table, *text ? style : STYLE_PLAIN, "%s", *text ? text : "-");
}

void table_fact(Table *table, const char *label, Style style, const char *text) {
    if (!*text)
        return;
    table_cell(table, STYLE_DIM, "%s", label);
    table_cell(table, style, "%s", text);
}

ShortText age_text(const json_t *object) {
    int64_t seconds = json_get_int(object, "age_seconds");
    return seconds > 0 ? duration_text((uint64_t) seconds * USEC_PER_SEC) : (ShortText){"0s"};
}

void table_age(Table *table, const json_t *row) {
    table_text(table, STYLE_PLAIN, age_text(row).text);
}

static void value_add(Table *table, const Column *column, const json_t *value) {
    const char *text = json_string_value(value) ?: "";
    json_int_t number = json_integer_value(value);

    switch (column->kind) {
    case CELL_TEXT:
    case CELL_STATUS:
        table_cell(table, column->kind == CELL_STATUS ? style_of_status(text) : column->style, "%s", text);
        return;
    case CELL_COUNT:
    case CELL_NUMBER:
        text = number || column->kind == CELL_COUNT ? render_piece(&table->words, "%lld", number) : "";
        break;
    case CELL_COMMIT:
    case CELL_DIGEST:
        text = render_piece(&table->words, "%.*s", column->kind == CELL_COMMIT ? SHORT_SHA : SHORT_DIGEST, text);
        break;
    case CELL_LIST:
        text = render_list(&table->words, value);
        break;
    case CELL_OPTIONAL:
        break;
    }
    table_text(table, column->style, text);
}

void table_fill(Table *table, const Column *columns, Style style, const json_t *rows) {
    for (; columns[table->columns].title; table->columns++)
        table_text(table, style, columns[table->columns].title);
    FOR_EACH_ITEM (row, rows)
        for (const Column *column = columns; column->title; column++) {
            if (column->add)
                column->add(table, row);
            else
                value_add(table, column, json_object_get(row, column->key));
        }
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
    for (size_t i = 0; i < table->count && i + table->columns <= table->count; i += table->columns)
        row_print(table, table->cells + i, table->columns, widths, stream);
}

void table_print_section(const Table *table, const char *heading, FILE *stream) {
    if (table->count == 0)
        return;
    print_styled(stream, STYLE_BOLD, "\n%s\n", heading);
    table_print(table, stream);
}

int row_list_print(const RowList *list, bool json, const json_t *rows) {
    SCOPED(table_release) Table table = {.clip = list->clip};

    if (json || json_array_size(rows) == 0)
        return print_result(json, rows, "%s\n", list->none);
    table_fill(&table, list->columns, STYLE_BOLD, rows);
    table_print(&table, stdout);
    return EXIT_DONE;
}

void table_release(Table *table) {
    for (size_t i = 0; i < table->count; i++)
        free(table->cells[i].text);
    free(table->cells);
    renderer_release(&table->words);
    *table = (Table){0};
}
