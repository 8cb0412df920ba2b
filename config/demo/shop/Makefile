shop: shop.c catalogue.h
	$(CC) -Wall -o $@ shop.c

check: shop
	test "$$(./shop needle)" = 40
	test "$$(./shop yarn)" = 350

generate:
	awk -F, '{ printf "#define NAME_%s \"%s\"\n#define CENTS_%s %s\n", toupper($$1), $$1, toupper($$1), $$2 }' \
	    catalogue.csv >catalogue.h

.PHONY: check generate
