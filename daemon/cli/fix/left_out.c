#include "cli/fix/left_out.h"

#include "cli/output.h"

enum { LINE_LIMIT = 10 };

void left_out_print(const json_t *result) {
    const json_t *list = json_object_get(result, "left_out");

    if (json_array_size(list) > 0)
        print_styled(stdout, STYLE_BOLD, "\nNot in the sandbox, in case the check needs it:\n");
    FOR_EACH_ITEM (item, list)
        if (item_index < LINE_LIMIT)
            print_styled(stdout, STYLE_PLAIN, "  %s (%s): %s\n", json_get_label(item, "path"),
                         json_get_label(item, "why"), json_get_label(item, "option"));
    if (json_array_size(list) > LINE_LIMIT)
        print_styled(stdout, STYLE_DIM, "  (and more; --json has up to 100)\n");
}
