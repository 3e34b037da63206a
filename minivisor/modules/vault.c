#include "minivisor/modules/vault.h"

#include "minivisor/modules/gcm.h"

void vault_init(struct vault *vault, const struct module_secrets *secrets, uint8_t version,
                uint64_t epoch)
{
    *vault = (struct vault){.version = version, .launch_epoch = epoch};
    __builtin_memcpy(vault->key, &secrets->state_key, sizeof vault->key);
}

bool vault_is_shut(const struct vault *vault, const struct module_call *call)
{
    return vault->saved_epoch != 0 && vault->saved_epoch == call->epoch;
}

enum as_call_status vault_seal(struct vault *vault, const struct module_call *call,
                               const br_prng_class **random, struct as_sealed_state *state,
                               size_t size)
{
    if (!call->may_save) /* or else any process could stop the module for good */
        return AS_CALL_SPENT;
    vault->saved_epoch = call->epoch;
    state->version = vault->version;
    as_put64(&state->epoch, call->epoch);
    (*random)->generate(random, state->seal.iv, sizeof state->seal.iv);
    gcm_close(vault->key, state, &state->seal, size);
    return AS_CALL_OK;
}

enum as_call_status vault_unseal(const struct vault *vault, struct as_sealed_state *state,
                                 size_t size)
{
    if (state->version != vault->version || !gcm_open(vault->key, state, &state->seal, size))
        return AS_CALL_BAD_STATE;
    bool is_last = as_get64(&state->epoch) + 1 == vault->launch_epoch;
    return is_last || !vault_has_epochs(vault) ? AS_CALL_OK : AS_CALL_OLD_STATE;
}
