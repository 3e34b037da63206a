/* The [site NAME] sections of a daemon's config. */
#ifndef LIB_DAEMON_SITE_H
#define LIB_DAEMON_SITE_H

#include <limits.h>

#include "lib/config/values.h"
#include "lib/policy/signature.h"

struct site_config {
    char name[AS_MAX_NAME];
    char policy[PATH_MAX], owner[PATH_MAX];
    char keys[PATH_MAX];  /* the verifier's and the filter's */
    char state[PATH_MAX]; /* the agent's */
};

/* A row for a daemon's table of these settings. */
#define SITE_FILE(field)                                                                          \
    {                                                                                             \
        .name = #field, value_text, offsetof(struct site_config, field), .flags = REQUIRED | PATH \
    }

/* Opens the section, for a daemon that serves one site. The config's first member is that site's
 * struct site_config. */
void *site_open_only(void *config, const char *name, struct error *error);

/* NULL on failure. */
struct policy *site_load_policy(const struct site_config *site, struct error *error);

#endif
