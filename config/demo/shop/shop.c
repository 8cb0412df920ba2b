/* Prints an item's price in cents. */
#include <stdio.h>
#include <string.h>

#include "catalogue.h"

static const struct {
    const char *name;
    int cents;
} items[] = {
    {.name = NAME_NEEDLE, .cents = CENTS_NEEDLE},
    {.name = NAME_YARN, .cents = CENTS_YARN},
};

int main(int argc, char **argv) {
    for (size_t i = 0; argc == 2 && i < sizeof items / sizeof *items; i++)
        if (strcmp(items[i].name, argv[1]) == 0)
            return printf("%d\n", items[i].cents) < 0;
    fprintf(stderr, "%s is not for sale\n", argc == 2 ? argv[1] : "that");
    return 1;
}
