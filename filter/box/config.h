/* The filter's config, with the sites that it names loaded. */
#ifndef FILTER_BOX_CONFIG_H
#define FILTER_BOX_CONFIG_H

#include "filter/core/rules.h"
#include "lib/daemon/site.h"

struct box_config {
    char outside[PATH_MAX], inside[PATH_MAX], eal[PATH_MAX], control[PATH_MAX];
    char user[AS_MAX_NAME];
    bool priority; /* false: one FIFO queue a zone, whatever the verdict */
    const struct mac_engine *engine;
    uint64_t replay_rate, queue_packets;
    uint64_t cpu; /* UINT64_MAX: the last that the process may use */

    struct site_config *sites;
    struct site_source *sources;
    size_t site_count;
    struct rules *rules;
};

bool box_config_load(struct box_config *config, const char *path, struct error *error);
/* Also after a failed load. */
void box_config_free(struct box_config *config);

#endif
