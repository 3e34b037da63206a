#include "lib/daemon/site.h"

#include <inttypes.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"

bool value_url(const char *text, void *field, struct error *error)
{
    return strncasecmp(text, "http://", strlen("http://")) == 0 ||
                   strncasecmp(text, "https://", strlen("https://")) == 0
               ? value_text(text, field, error)
               : fail(error, "it must begin with http:// or https://");
}

void *site_open(void *config, const char *name, struct error *error)
{
    struct site_list *list = config;
    list->items = must_grow(list->items, list->count, sizeof *list->items);
    struct site_config *site = &list->items[list->count++];
    return value_name(name, site->name, error) ? site : NULL;
}

struct policy *site_load_policy(const struct site_config *site, struct error *error)
{
    return policy_load(site->policy, site->owner, clock_unix_seconds(), error);
}

static bool is_same_site(const struct policy *running, const struct policy *next)
{
    return running && span_equal(SPAN_OF(running->site), SPAN_OF(next->site));
}

bool site_may_follow(const struct site_config *site, const struct policy *running,
                     const struct policy *next, struct error *error)
{
    return !is_same_site(running, next) || next->serial >= running->serial ||
           fail(error,
                "%s is older than the policy in force: serial %" PRIu64 " after %" PRIu64
                "; to go back, edit the newest and sign it",
                site->policy, next->serial, running->serial);
}

struct policy *site_reload_policy(const struct site_config *site, const struct policy *running,
                                  bool is_shared, struct contents *text, struct error *error)
{
    struct policy *policy = policy_load_with_text(site->policy, site->owner, 0, text, error);
    if (policy && site_may_follow(site, running, policy, error) &&
        ((is_shared && !running) ||
         (is_same_site(running, policy) && policy->serial == running->serial) ||
         policy_verify(policy, text, &policy->owner, clock_unix_seconds(), error) ||
         fail_in(error, "%s", site->policy)))
        return policy;
    policy_free(policy);
    return NULL;
}
