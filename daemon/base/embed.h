#pragma once

/* Defines the string 'name' as the text of a file, whose path starts at the repository's top. The compiler does not
 * know of that file, so the Makefile must list it as a prerequisite of the object. */
#define EMBED_TEXT(name, path)                                                                                         \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection");                            \
    extern const char name[] __attribute__((visibility("hidden"))) /* NOLINT(bugprone-macro-parentheses) */

/* The same for any bytes. */
#define EMBED_BYTES(name, path)                                                                                        \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n" #name "_end:\n.popsection");                     \
    extern const char name[] __attribute__((visibility("hidden"))), /* NOLINT(bugprone-macro-parentheses) */           \
        name##_end[] __attribute__((visibility("hidden")))
#define EMBEDDED_SIZE(name) ((size_t) ((uintptr_t) name##_end - (uintptr_t) (name)))
