/* agent.conf. */
#ifndef AGENT_CONFIG_H
#define AGENT_CONFIG_H

#include <strings.h>

#include "lib/join/membership.h"

struct agent_config {
    char tpm[PATH_MAX], control[PATH_MAX], eventlog[PATH_MAX];
    char sites[PATH_MAX]; /* the folder of those that were joined; or empty */
    char profiles[PATH_MAX];
    char interface[AS_MAX_NAME], user[AS_MAX_NAME];
    enum as_tier tier;
    uint64_t keepalive_ms;
    bool has_mail, has_attribution;
    uint64_t stock;           /* of precomputed group signatures, for each site */
    struct memberships fixed; /* its own [site] sections */
};

bool agent_config_read(struct agent_config *config, const char *path, struct error *error);
void agent_config_free(struct agent_config *config);

/* Its own sites, then those that were joined. free() frees the items, also after a failure. */
bool agent_config_list_sites(const struct agent_config *config, struct memberships *list,
                             struct error *error);

/* Whether it is to do without: it then gets no token, and uses only capabilities. */
static inline bool agent_config_lacks_tpm(const struct agent_config *config)
{
    return strcasecmp(config->tpm, "none") == 0;
}

#endif
