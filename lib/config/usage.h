/* What a command says of itself, all from its table of settings: help, a manual page, and a shell's
 * completions. */
#ifndef LIB_CONFIG_USAGE_H
#define LIB_CONFIG_USAGE_H

#include <assayer/limits.h>
#include <stdio.h>

#include "lib/config/setting.h"

#define ASK_FOR_MANUAL      "--help=man"
#define ASK_FOR_COMPLETIONS "--complete" /* first, before the words that were typed */

struct usage {
    const char *command; /* as typed: "assayer check"; or for a daemon, "assayer-ca" */
    const char *summary; /* its first sentence names the manual page */
    const char *example;
    const struct setting *settings;
};

/* "--keys FILE". */
struct spelling {
    char text[2 * AS_MAX_NAME];
} usage_spell(const struct setting *setting);

void usage_print_synopsis(FILE *stream, const struct usage *usage);
void usage_print_help(const struct usage *usage);

/* The last word is the one being typed. A line is a candidate, a tab and a description. With none,
 * the shell offers files. */
void usage_print_completions(const struct usage *usage, int count, char **words);
/* One such line, if `candidate` begins with `typed`. */
void usage_offer(const char *typed, const char *candidate, const char *description);

/* In roff. A page is its head, any number of items, and its foot. */
void manual_print_head(const struct usage *usage, const char *items_heading);
void manual_print_item(const char *term, const char *description);
void manual_print_foot(const struct usage *usage);
void manual_print(const struct usage *usage);

#endif
