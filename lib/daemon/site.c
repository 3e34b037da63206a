#include "lib/daemon/site.h"

#include "lib/base/clock.h"

void *site_open_only(void *config, const char *name, struct error *error)
{
    struct site_config *site = config;
    if (site->name[0]) {
        error_set(error, "this daemon serves one site; run another for '%s'", name);
        return NULL;
    }
    return value_name(name, site->name, error) ? site : NULL;
}

struct policy *site_load_policy(const struct site_config *site, struct error *error)
{
    return policy_load(site->policy, site->owner, clock_unix_seconds(), error);
}
