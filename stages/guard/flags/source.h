/* A rough reading of a source file, which is enough to compare two versions of it. It is no parser.
 *
 * config/languages.json has what darn knows of each language. A value is a regular expression unless said otherwise.
 *   "files"          patterns for its paths, between spaces
 *   "interpreter"    the first line of a script with another name
 *   "comment"        text that does nothing; "string", text that is one token
 *   "ends"           the characters that end a statement outside brackets, as braces do
 *   "bracket_brace"  a statement so far, after which a brace is a bracket
 *   "wraps"          the opening brackets in which a line may be broken
 *   "idle"           a statement that does nothing
 *   "imports"        the forms of an import: {"head": how it starts, "item": each of those that it lists after the
 *                    head, and within the head and one item: "module", the "member" taken from it, the "names" bound}.
 *                    A form with no "module" runs no code.
 *   "inert"          a list of the modules that do nothing by being imported; "top", the part of a name that counts
 *   "module_files"   a list of the endings that make a path of a dotted module name
 *   "module_name"    how a module's name is spelt, as against a class's or a constant's
 *   "suggestion"     in a compiler's output, the names that it guesses at */
#pragma once

#include "git/patch.h"

/* Starts zeroed. A statement is its tokens, with a space only between two words. */
typedef struct Source {
    Strings statements; /* Without imports, and those that do nothing. */
    Strings words;      /* Of those, outside strings, in order. */
    Strings imports;    /* One item each. */
} Source;

void source_release(Source *source);

/* NULL if the file is in no known language, or either side is binary or past the limit. It is never freed. */
const json_t *language_of(const char *path, const Entry *before, const Entry *after);
/* The language's form that this import has, or NULL. */
const json_t *language_import_form(const json_t *language, const char *statement);
/* Both are read in the same way. */
void sources_read(const json_t *language, const Entry *before, const Entry *after, Source *ret_before,
                  Source *ret_after);

/* Whether the file is prose, or only its comments and docstrings differ. */
bool change_is_prose(const PatchFile *file);
/* Whether it differs only in where its lines are broken, with the brackets and last commas that go with that. */
bool change_only_wraps(const PatchFile *file);
