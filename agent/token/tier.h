/* Which tier each site gets, and what the minivisor tier keeps from one boot to the next. */
#ifndef AGENT_TOKEN_TIER_H
#define AGENT_TOKEN_TIER_H

#include <limits.h>

#include "agent/token/keeper.h"
#include "lib/policy/policy.h"

#define TIER_BEST ((enum as_tier)0)

struct tier {
    enum as_tier wanted;
    struct error history; /* what became of the last boot's; empty until a site uses MiniVisor */
    char history_path[PATH_MAX + sizeof "/minivisor.sealed"];
};

value_parser value_wanted_tier; /* enum as_tier, or TIER_BEST */

/* Whether a site with this policy gets the minivisor tier. With NULL: whether any could. */
bool tier_has_minivisor(const struct tier *tier, const struct policy *policy,
                        struct error *why_not);

/* False if the config insists on the minivisor tier, and the above says no. */
bool tier_is_at_hand(const struct tier *tier, const struct policy *policy, struct error *error);

/* NULL if the site cannot have the tier that is wanted. */
struct keeper *tier_new_keeper(struct tier *tier, const char *name, const struct policy *policy,
                               struct error *error);

/* Warns now if the history could not be saved at the end. */
void tier_check_folder(const struct tier *tier);
/* Saves the history, if there is one. */
void tier_close(const struct tier *tier);

#endif
