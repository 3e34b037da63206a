/* The [site NAME] sections of a daemon's config. */
#ifndef LIB_DAEMON_SITE_H
#define LIB_DAEMON_SITE_H

#include <limits.h>

#include "lib/config/values.h"
#include "lib/policy/signature.h"
#include "lib/scheme/scheme.h"

struct site_config {
    char name[AS_MAX_NAME];
    char policy[PATH_MAX], owner[PATH_MAX];
    char url[PATH_MAX]; /* from which `policy` is kept up to date */
    uint64_t refresh_ms;
    char keys[PATH_MAX], identity[PATH_MAX];    /* the verifier's and the filter's */
    char group_key[PATH_MAX], roster[PATH_MAX]; /* the verifier's */
    char state[PATH_MAX];                       /* these two are the agent's */
    bool shows_kernel;
};

/* Rows for a daemon's table of these settings. */
#define SITE_FILE(field, need)                                                          \
    {                                                                                   \
#field, value_text, offsetof(struct site_config, field), .flags = (need) | PATH \
    }
#define SITE_POLICY                                                                     \
    SITE_FILE(policy, REQUIRED), SITE_FILE(owner, REQUIRED),                            \
        {"url", value_url, offsetof(struct site_config, url), .flags = 0},              \
    {                                                                                   \
        "refresh", value_lifetime, offsetof(struct site_config, refresh_ms), .flags = 0 \
    }

value_parser value_url; /* char[PATH_MAX]: HTTP or HTTPS */

struct site_list {
    struct site_config *items;
    size_t count;
};

/* Opens the section. The config's first member is a struct site_list. */
void *site_open(void *config, const char *name, struct error *error);

/* NULL on failure. */
struct policy *site_load_policy(const struct site_config *site, struct error *error);

/* For a source that has its policy: the shared keys, if the module's schemes need them, from the
 * site's file and from the policy. With none, every such annotation is `unknown-key`. */
bool site_load_keys(const struct site_config *site, uint8_t module, struct site_source *source,
                    struct error *error);

/* An older policy would undo revocations. */
bool site_may_follow(const struct site_config *site, const struct policy *running,
                     const struct policy *next, struct error *error);

/* Loads the policy that is to follow `running`, which may be NULL. One that is in force may stay so
 * when it expires, or one site would hold up the others. So may a first one be if `is_shared`, for
 * a daemon that judges the expiry as it goes. It keeps the text, also after a failure. */
struct policy *site_reload_policy(const struct site_config *site, const struct policy *running,
                                  bool is_shared, struct contents *text, struct error *error);

#endif
