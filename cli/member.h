/* What `assayer join` and `assayer leave` share. */
#ifndef CLI_MEMBER_H
#define CLI_MEMBER_H

#include <jansson.h>

#include "lib/join/membership.h"

struct member {
    json_t *status; /* the agent's */
    const char *folder;
    struct memberships joined;
};

/* Asks the agent, and takes on the rights of its folder's owner until member_close(). So the agent
 * can read what is written there, and cannot make root write elsewhere. */
bool member_open(struct member *member, const char *socket, struct error *error);
/* Also after a failure. */
void member_close(struct member *member);

#endif
