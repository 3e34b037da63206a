/* Finding and changing a place in a configuration's text, whose comments and layout stay. */
#ifndef LIB_CONFIG_EDIT_H
#define LIB_CONFIG_EDIT_H

#include "lib/base/file.h"

struct heading {
    const char *kind, *name; /* the name may be empty */
};

/* Whether the line opens that section. */
bool ini_opens(const char *line, struct heading heading);
/* The number of the line that does; 0 if there is none. */
int ini_line_of(const char *text, struct heading heading);

/* In that section, takes out the lines that set `key` unless that is NULL, and adds `lines`.
 * Without `lines` the whole section goes. One that is not there is made. */
void ini_edit(struct contents *text, struct heading heading, const char *key, const char *lines);

#endif
