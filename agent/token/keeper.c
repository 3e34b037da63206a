#include "agent/token/keeper.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "agent/token/hosted.h"
#include "agent/token/sandbox.h"
#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/hypercall/hypercall.h"

enum {
    TOLERANCE_MS = 100,
    PATIENCE_MS = 2000,
    PACKET_PATIENCE_MS = 200, /* enough for a renewal on another CPU */
};

struct keeper {
    enum as_tier tier;
    /* The renewer's thread and the relay's share these. Each stands alone. */
    _Atomic uint8_t slot;
    _Atomic uint64_t unix_offset_ms; /* the verifier's time, less the steady clock's */
    _Atomic uint64_t hurried_until_ms;

    /* For the process tier, which has a module here or else a sandbox. */
    pthread_mutex_t lock;
    struct traffic_module *module;
    struct sandbox sandbox;
    size_t begun; /* packets that it is at work on */
};

struct keeper *keeper_new_sandboxed(void)
{
    struct keeper *keeper = must_allocate(1, sizeof *keeper);
    keeper->tier = AS_TIER_PROCESS;
    keeper->sandbox.fd = -1;
    pthread_mutex_init(&keeper->lock, NULL);
    return keeper;
}

struct keeper *keeper_new(enum as_tier tier)
{
    struct keeper *keeper = keeper_new_sandboxed();
    keeper->tier = tier;
    if (tier == AS_TIER_PROCESS)
        keeper->module = hosted_module_new();
    return keeper;
}

void keeper_free(struct keeper *keeper)
{
    sandbox_stop(&keeper->sandbox);
    hosted_module_free(keeper->module);
    pthread_mutex_destroy(&keeper->lock);
    free(keeper);
}

static bool is_sandboxed(const struct keeper *keeper)
{
    return keeper->tier == AS_TIER_PROCESS && !keeper->module;
}

bool keeper_revive(struct keeper *keeper, struct error *error)
{
    if (!is_sandboxed(keeper) || sandbox_is_running(&keeper->sandbox))
        return true;
    pthread_mutex_lock(&keeper->lock);
    sandbox_stop(&keeper->sandbox);
    bool ok = sandbox_start(&keeper->sandbox, error);
    pthread_mutex_unlock(&keeper->lock);
    return ok;
}

int keeper_lifeline(const struct keeper *keeper)
{
    return keeper->sandbox.fd;
}

enum as_tier keeper_tier(const struct keeper *keeper)
{
    return keeper->tier;
}

/* Any process can keep MiniVisor busy. While one does, packets do not wait, and go plain. */
static enum as_call_status call_minivisor(struct keeper *keeper, enum as_operation operation,
                                          struct span request, void *answer, size_t *size)
{
    uint64_t number = as_call_number(AS_MODULE_TRAFFIC, operation);
    if (operation != AS_OP_ANNOTATE)
        return hypercall(number, request, answer, size, PATIENCE_MS);
    bool is_hurried = keeper->hurried_until_ms && clock_steady_ms() < keeper->hurried_until_ms;
    enum as_call_status status =
        hypercall(number, request, answer, size, is_hurried ? 0 : PACKET_PATIENCE_MS);
    if (status == AS_CALL_BUSY)
        keeper->hurried_until_ms = clock_steady_ms() + PATIENCE_MS;
    return status;
}

/* `size` is the room for the answer, and then its size. */
static enum as_call_status call(struct keeper *keeper, enum as_operation operation,
                                struct span request, void *answer, size_t *size)
{
    if (keeper->tier == AS_TIER_MINIVISOR)
        return call_minivisor(keeper, operation, request, answer, size);
    pthread_mutex_lock(&keeper->lock);
    enum as_call_status status =
        keeper->module ? hosted_module_call(keeper->module, operation, request, answer, size)
                       : sandbox_call(&keeper->sandbox, operation, request, answer, size);
    pthread_mutex_unlock(&keeper->lock);
    return status;
}

#define CALL(keeper, operation, request, answer) \
    call(keeper, operation, SPAN_OF(request), &(answer), &(size_t){sizeof(answer)})

static bool explain(enum as_call_status status, struct error *error)
{
    return status == AS_CALL_OK || fail(error, "%s", hypercall_meaning(status));
}

bool keeper_attest(struct keeper *keeper, const struct as_public_key *owner,
                   const struct as_voucher *voucher, const struct as_cookie *cookie,
                   struct as_attest_answer *attestation, struct error *error)
{
    struct as_attest_call request = {*owner, *voucher, *cookie};
    return explain(CALL(keeper, AS_OP_ATTEST, request, *attestation), error);
}

bool keeper_install(struct keeper *keeper, uint8_t slot, const struct as_grant *grant,
                    struct as_token *token, uint64_t *time_ms, struct error *error)
{
    struct as_install_call request = {slot, *grant};
    struct as_install_answer answer;
    uint64_t arrival_ms = clock_steady_ms();
    if (!explain(CALL(keeper, AS_OP_INSTALL, request, answer), error))
        return false;
    *token = answer.token;
    *time_ms = as_get64(&answer.time);
    keeper->slot = slot;
    keeper->unix_offset_ms = *time_ms - arrival_ms;
    return true;
}

bool keeper_keep_time(struct keeper *keeper)
{
    struct as_correct_call request = {.slot = keeper->slot};
    as_be64 time;
    uint64_t before_ms = clock_steady_ms();
    if (CALL(keeper, AS_OP_CORRECT, request, time) != AS_CALL_OK)
        return true; /* it has no token, and so no clock */
    int64_t behind_ms = (int64_t)(before_ms + keeper->unix_offset_ms - as_get64(&time));
    if (clock_steady_ms() - before_ms > TOLERANCE_MS / 2 || llabs(behind_ms) < TOLERANCE_MS)
        return true;
    as_put16(&request.ms, (uint16_t)behind_ms);
    return llabs(behind_ms) <= AS_MAX_CORRECTION_MS &&
           CALL(keeper, AS_OP_CORRECT, request, time) != AS_CALL_SPENT;
}

/* Writes as many of the packets as fit, and returns their number. */
static uint8_t write_batch(struct writer *out, uint8_t slot, const struct traffic_packet *packets,
                           size_t count)
{
    struct as_batch *batch = (struct as_batch *)out->data;
    write_span(out, SPAN_OF(((struct as_batch){.slot = slot})));
    for (; batch->count < as_min(count, UINT8_MAX); batch->count++, packets++) {
        struct as_batch_packet header = {packets->destination, .protocol = packets->protocol};
        if (out->size + sizeof header + packets->payload_size > out->capacity)
            break;
        as_put16(&header.port, packets->port);
        as_put16(&header.payload_size, packets->payload_size);
        write_span(out, SPAN_OF(header));
        write_span(out, (struct span){packets->payload, packets->payload_size});
    }
    return batch->count;
}

bool keeper_annotate(struct keeper *keeper, const struct traffic_packet *packets, size_t count,
                     struct as_trailer *trailers)
{
    uint8_t request[AS_MAX_REQUEST];
    for (size_t done = 0, taken; done < count; done += taken) {
        struct writer out = WRITER_ON(request);
        taken = write_batch(&out, keeper->slot, packets + done, count - done);
        if (call(keeper, AS_OP_ANNOTATE, written(&out), trailers + done,
                 &(size_t){taken * sizeof *trailers}) != AS_CALL_OK)
            return false;
    }
    return true;
}

void keeper_begin(struct keeper *keeper, const struct traffic_packet *packets, size_t count)
{
    if (!is_sandboxed(keeper))
        return;
    uint8_t request[AS_MAX_REQUEST];
    struct writer out = WRITER_ON(request);
    pthread_mutex_lock(&keeper->lock);
    keeper->begun = write_batch(&out, keeper->slot, packets, count);
    sandbox_ask(&keeper->sandbox, AS_OP_ANNOTATE, written(&out));
}

bool keeper_finish(struct keeper *keeper, const struct traffic_packet *packets, size_t count,
                   struct as_trailer *trailers)
{
    size_t done = keeper->begun;
    bool ok = true;
    if (is_sandboxed(keeper)) {
        ok = sandbox_hear(&keeper->sandbox, trailers, &(size_t){done * sizeof *trailers}) ==
             AS_CALL_OK;
        pthread_mutex_unlock(&keeper->lock);
    }
    return ok && keeper_annotate(keeper, packets + done, count - done, trailers + done);
}

enum as_call_status keeper_save(struct keeper *keeper, uint8_t *state, size_t *size)
{
    *size = AS_MAX_ANSWER;
    return call(keeper, AS_OP_SAVE, (struct span){0}, state, size);
}

enum as_call_status keeper_restore(struct keeper *keeper, struct span state)
{
    return call(keeper, AS_OP_RESTORE, state, NULL, &(size_t){0});
}
