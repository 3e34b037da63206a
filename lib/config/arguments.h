/* The command line, from a table of settings. */
#ifndef LIB_CONFIG_ARGUMENTS_H
#define LIB_CONFIG_ARGUMENTS_H

#include "lib/config/setting.h"

struct usage {
    const char *command; /* as typed: "assayer check" */
    const char *summary;
    const char *example;
    const struct setting *settings;
};

/* Fills `target` from argv[1] onwards. Does not return after --help, --version or a mistake. */
void arguments_parse(const struct usage *usage, int argc, char **argv, void *target);

#endif
