#include "base/text.h"
#include "job/job.h"

int main(int argc, char **argv) {
    return argc == 2 && text_equal(argv[1], "--job") ? job_main() : EXIT_USAGE;
}
