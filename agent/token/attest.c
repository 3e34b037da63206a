#include "agent/token/attest.h"

#include <assayer/launch.h>
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/crypto/session.h"

enum {
    SENDS = 4,
    FIRST_WAIT_MS = 250, /* doubles with each send */
};

struct exchange {
    const struct attester *attester;
    struct attestation *result;
    int fd;
    struct as_hello hello;
    struct as_challenge challenge;
    struct as_attest_answer module;
};

/* Anyone can send a datagram, so one that is not the answer is ignored, and the wait goes on. */
enum reception {
    IGNORED,
    ACCEPTED,
    FAILED,
};

typedef enum reception receiver(struct exchange *exchange, uint8_t *datagram, size_t size,
                                struct error *error);

static enum reception await(struct exchange *exchange, receiver *receive, uint64_t until_ms,
                            struct error *error)
{
    enum reception reception = IGNORED;
    for (uint64_t now_ms; reception == IGNORED && (now_ms = clock_steady_ms()) < until_ms;) {
        uint8_t datagram[AS_MAX_DATAGRAM];
        if (poll(&(struct pollfd){exchange->fd, POLLIN, 0}, 1, (int)(until_ms - now_ms)) <= 0)
            continue;
        ssize_t size = recv(exchange->fd, datagram, sizeof datagram, MSG_DONTWAIT);
        if (size >= 0)
            reception = receive(exchange, datagram, (size_t)size, error);
        else if (errno != EAGAIN)
            error_set_errno(error, "no answer");
    }
    return reception;
}

static bool ask(struct exchange *exchange, struct span message, receiver *receive,
                struct error *error)
{
    error_set(error, "no answer");
    for (int sent = 0; sent < SENDS; sent++) {
        if (send(exchange->fd, message.data, message.size, 0) < 0)
            error_set_errno(error, "no answer");
        enum reception reception =
            await(exchange, receive, clock_steady_ms() + ((uint64_t)FIRST_WAIT_MS << sent), error);
        if (reception != IGNORED)
            return reception == ACCEPTED;
    }
    return false;
}

static enum reception take_challenge(struct exchange *exchange, uint8_t *datagram, size_t size,
                                     struct error *error)
{
    (void)error;
    struct as_challenge *challenge = (struct as_challenge *)datagram;
    if (as_attest_type_of(datagram, size) != AS_CHALLENGE || size < sizeof *challenge ||
        !span_equal(SPAN_OF(challenge->nonce), SPAN_OF(exchange->hello.nonce)))
        return IGNORED;
    exchange->challenge = *challenge;
    return ACCEPTED;
}

static enum reception take_decision(struct exchange *exchange, uint8_t *datagram, size_t size,
                                    struct error *error)
{
    struct attestation *result = exchange->result;
    uint8_t type = as_attest_type_of(datagram, size);
    if (type == AS_GRANT && size == sizeof(struct as_grant) &&
        keeper_install(exchange->attester->keeper, exchange->module.slot,
                       (const struct as_grant *)datagram, &result->token, &result->time_ms, error))
        return ACCEPTED;
    if (type != AS_REFUSAL || !session_open(exchange->module.agent_key, datagram,
                                            offsetof(struct as_refusal, seal), size))
        return IGNORED;
    error_set(error, "refused: %.*s", (int)(size - sizeof(struct as_refusal)),
              datagram + sizeof(struct as_refusal));
    result->enrol_again = ((const struct as_refusal *)datagram)->enrol_again;
    return FAILED;
}

static bool write_request(const struct exchange *exchange, struct writer *out, struct error *error)
{
    const struct attester *attester = exchange->attester;
    const struct identity *identity = &attester->identity;
    struct as_request request = {.header = as_attest_header_for(AS_REQUEST),
                                 .site = attester->policy->site,
                                 .cookie = exchange->challenge.cookie,
                                 .module = exchange->module.module};
    uint8_t tier = keeper_tier(attester->keeper);
    uint32_t pcrs = as_get32(&exchange->challenge.pcrs);
    if (tier == AS_TIER_MINIVISOR)
        pcrs = AS_MINIVISOR_PCRS;
    else if (pcrs & ~attester->policy->quoted_pcrs) /* they could tell machines apart */
        return fail(error, "it asks for PCRs that this copy of the policy does not name");
    write_span(out, SPAN_OF(request));
    write_span(out, SPAN_OF(tier));
    write_field(out, (struct span){identity->certificate, identity->certificate_size});

    struct tpm_key ak;
    tpm_begin_turn(attester->tpm);
    bool ok = tpm_load_ak(attester->tpm, &request.site, &identity->seed, &ak, error) &&
              tpm_quote(attester->tpm, &ak, &exchange->module.binding, pcrs, out, error) &&
              (!out->failed || fail(error, "it asks for more PCRs than fit a datagram"));
    tpm_unload(attester->tpm, &ak);
    tpm_end_turn(attester->tpm);
    if (ok)
        session_seal(exchange->module.agent_key, out->data, offsetof(struct as_request, seal),
                     out->size);
    return ok;
}

bool attest(const struct attester *attester, const struct policy_verifier *verifier,
            struct attestation *result, struct error *error)
{
    *result = (struct attestation){0};
    struct exchange exchange = {
        .attester = attester,
        .result = result,
        .fd = endpoint_connect(&verifier->address, SOCK_DGRAM, FIRST_WAIT_MS, error),
        .hello = {.header = as_attest_header_for(AS_HELLO), .site = attester->policy->site},
    };
    if (exchange.fd < 0)
        return false;
    random_fill(exchange.hello.nonce, sizeof exchange.hello.nonce);
    uint8_t bytes[AS_MAX_DATAGRAM];
    struct writer request = WRITER_ON(bytes);
    bool ok = ask(&exchange, SPAN_OF(exchange.hello), take_challenge, error) &&
              keeper_attest(attester->keeper, &attester->policy->owner, &verifier->voucher,
                            &exchange.challenge.cookie, &exchange.module, error) &&
              write_request(&exchange, &request, error) &&
              ask(&exchange, written(&request), take_decision, error);
    close(exchange.fd);
    explicit_bzero(&exchange, sizeof exchange);
    return ok;
}
