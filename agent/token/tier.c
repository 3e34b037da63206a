#include "agent/token/tier.h"

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/config/values.h"
#include "lib/hypercall/hypercall.h"

#define CONSEQUENCE "claims the most destinations for its first minute"

bool value_wanted_tier(const char *text, void *field, struct error *error)
{
    const char *const names[] = {[TIER_BEST] = "best",
                                 [AS_TIER_PROCESS] = as_tier_name(AS_TIER_PROCESS),
                                 [AS_TIER_MINIVISOR] = as_tier_name(AS_TIER_MINIVISOR),
                                 NULL};
    int choice = value_choice(text, names, error);
    *(enum as_tier *)field = (enum as_tier)choice;
    return choice >= 0;
}

static void restore(struct tier *tier, struct keeper *keeper)
{
    struct contents file;
    struct error *history = &tier->history;
    if (!file_read(tier->history_path, AS_MAX_ANSWER, &file, history)) {
        error_wrap(history, "none, so this boot " CONSEQUENCE);
        return;
    }
    enum as_call_status status = keeper_restore(keeper, contents_span(&file));
    contents_free(&file);
    if (status == AS_CALL_OK)
        error_set(history, "restored");
    else if (status == AS_CALL_IN_USE) /* the agent has restarted, and not the machine */
        error_set(history, "as MiniVisor has kept it since this boot's first token");
    else
        error_set(history, "refused, so this boot " CONSEQUENCE ": %s: %s", tier->history_path,
                  hypercall_meaning(status == AS_CALL_MALFORMED ? AS_CALL_BAD_STATE : status));
}

bool tier_has_minivisor(const struct tier *tier, const struct policy *policy, struct error *why_not)
{
    if (tier->wanted == AS_TIER_PROCESS)
        return fail(why_not, "the config says 'tier = process'");
    return hypercall_is_ready(why_not) && (!policy || policy->launches.count > 0 ||
                                           fail(why_not, "the site's policy names no [minivisor]"));
}

bool tier_is_at_hand(const struct tier *tier, const struct policy *policy, struct error *error)
{
    struct error why_not;
    return tier->wanted != AS_TIER_MINIVISOR || tier_has_minivisor(tier, policy, &why_not) ||
           fail(error, "the config asks for the minivisor tier, but %s", why_not.text);
}

struct keeper *tier_new_keeper(struct tier *tier, const char *name, const struct policy *policy,
                               struct error *error)
{
    struct error why_not;
    if (tier_has_minivisor(tier, policy, &why_not)) {
        struct keeper *keeper = keeper_new(AS_TIER_MINIVISOR);
        if (!tier->history.text[0])
            restore(tier, keeper);
        log_info("%s: runs under MiniVisor; its history: %s", name, tier->history.text);
        return keeper;
    }
    if (!tier_is_at_hand(tier, policy, error))
        return NULL;
    log_info("%s: runs in the process tier, since %s", name, why_not.text);
    return keeper_new_sandboxed();
}

void tier_check_folder(const struct tier *tier)
{
    struct draft draft;
    struct error error;
    if (!tier->history.text[0])
        return;
    if (draft_open(&draft, tier->history_path, MODE_SECRET, &error))
        draft_abandon(&draft);
    else
        log_warning("%s; without its history, the next boot " CONSEQUENCE, error.text);
}

static bool save(struct keeper *keeper, const char *path, struct error *error)
{
    uint8_t state[AS_MAX_ANSWER];
    size_t size;
    enum as_call_status status = keeper_save(keeper, state, &size);
    if (status == AS_CALL_SPENT)
        return fail(error, "to spare the TPM, MiniVisor now saves only once an hour");
    if (status != AS_CALL_OK)
        return fail(error, "%s", hypercall_meaning(status));
    return file_write(path, MODE_SECRET, (struct span){state, size}, error);
}

void tier_close(const struct tier *tier)
{
    if (!tier->history.text[0])
        return;
    struct error error;
    struct keeper *keeper = keeper_new(AS_TIER_MINIVISOR);
    if (!save(keeper, tier->history_path, &error))
        log_warning("%s; without its history, the next boot " CONSEQUENCE, error.text);
    keeper_free(keeper);
}
