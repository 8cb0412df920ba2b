#define NAME_NEEDLE "needle"
#define CENTS_NEEDLE 40
#define NAME_YARN "yarn"
#define CENTS_YARN 350
