#include "agent/token/attest.h"

#include <assayer/launch.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/crypto/session.h"
#include "lib/token/timing.h"

enum {
    STREAM_WAIT_MS = 4000,
    REQUEST_OVERHEAD = 400, /* all but the certificate, the values and the log, at most */
};

struct exchange {
    const struct attester *attester;
    struct keeper *keeper;
    struct attestation *result;
    int fd;
    bool is_stream;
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

static bool ask_on_stream(struct exchange *exchange, struct span message, receiver *receive,
                          struct error *error)
{
    uint8_t answer[AS_MAX_DATAGRAM];
    as_be32 size;
    as_put32(&size, (uint32_t)message.size);
    struct iovec parts[] = {{&size, sizeof size}, {(void *)message.data, message.size}};
    error_set(error, "no answer on TCP");
    return writev(exchange->fd, parts, AS_COUNT(parts)) == (ssize_t)(sizeof size + message.size) &&
           recv(exchange->fd, &size, sizeof size, MSG_WAITALL) == sizeof size &&
           as_get32(&size) <= sizeof answer &&
           recv(exchange->fd, answer, as_get32(&size), MSG_WAITALL) == as_get32(&size) &&
           receive(exchange, answer, as_get32(&size), error) == ACCEPTED;
}

static bool ask(struct exchange *exchange, struct span message, receiver *receive,
                struct error *error)
{
    if (exchange->is_stream)
        return ask_on_stream(exchange, message, receive, error);
    error_set(error, "no answer");
    for (unsigned sent = 0; sent < DATAGRAM_SENDS; sent++) {
        if (send(exchange->fd, message.data, message.size, 0) < 0)
            error_set_errno(error, "no answer");
        enum reception reception =
            await(exchange, receive, clock_steady_ms() + resend_wait_ms(sent), error);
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
    if (as_grant_scheme(datagram, size) &&
        keeper_install(exchange->keeper, exchange->module.slot, (struct span){datagram, size},
                       &result->token, &result->time_ms, error))
        return ACCEPTED;
    if (type != AS_REFUSAL || !session_open(exchange->module.agent_key, datagram,
                                            offsetof(struct as_refusal, seal), size))
        return IGNORED;
    error_set(error, "refused: %.*s", (int)(size - sizeof(struct as_refusal)),
              datagram + sizeof(struct as_refusal));
    result->enrol_again = ((const struct as_refusal *)datagram)->enrol_again;
    return FAILED;
}

static bool sends_log(const struct exchange *exchange)
{
    const struct attester *attester = exchange->attester;
    return keeper_tier(exchange->keeper) == AS_TIER_PROCESS && attester->policy->boots.needs_log &&
           attester->boot_log.size;
}

static bool fits_datagram(const struct exchange *exchange)
{
    const struct attester *attester = exchange->attester;
    const struct boot_list *boots = &attester->policy->boots;
    size_t values = (size_t)__builtin_popcount(boots->mask) * bank_facts[boots->bank].size;
    return keeper_tier(exchange->keeper) == AS_TIER_MINIVISOR ||
           REQUEST_OVERHEAD + attester->identity.certificate_size + values +
                   (sends_log(exchange) ? attester->boot_log.size : 0) <=
               AS_MAX_DATAGRAM;
}

static void write_wish(const struct exchange *exchange, struct writer *out)
{
    uint8_t module = holder_module(keeper_holder(exchange->keeper));
    struct as_wish wish = {keeper_tier(exchange->keeper), module,
                           policy_schemes(exchange->attester->policy, module).first};
    if (module == AS_MODULE_TRAFFIC && wish.scheme == AS_SCHEME_SYMMETRIC) {
        write_span(out, SPAN_OF(wish.tier));
        return;
    }
    wish.tier |= AS_WISH_IS_WHOLE;
    write_span(out, SPAN_OF(wish));
}

static bool write_request(const struct exchange *exchange, struct writer *out, struct error *error)
{
    const struct attester *attester = exchange->attester;
    struct as_request request = {.header = as_attest_header_for(AS_REQUEST),
                                 .site = attester->policy->site,
                                 .cookie = exchange->challenge.cookie,
                                 .module = exchange->module.module};
    const struct boot_list *boots = &attester->policy->boots;
    struct selection pcrs = {boots->bank, as_get32(&exchange->challenge.pcrs)};
    if (keeper_tier(exchange->keeper) == AS_TIER_MINIVISOR)
        pcrs = (struct selection){BANK_SHA256, AS_MINIVISOR_PCRS};
    else if (pcrs.mask & ~boots->mask) /* they could tell machines apart */
        return fail(error, "it asks for PCRs that this copy of the policy does not name");
    write_span(out, SPAN_OF(request));
    write_wish(exchange, out);
    bool ok = identity_quote(&attester->identity, attester->tpm, attester->policy,
                             &exchange->module.binding, pcrs, out, error);
    if (sends_log(exchange))
        write_field(out, attester->boot_log);
    ok = ok && (!out->failed || fail(error, "the evidence is too large"));
    if (ok)
        session_seal(exchange->module.agent_key, out->data, offsetof(struct as_request, seal),
                     out->size);
    return ok;
}

/* MiniVisor has one PCR for the key of every site and module, so it must be quoted at once. */
static bool make_request(struct exchange *exchange, const struct policy_verifier *verifier,
                         struct writer *out, struct error *error)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    bool ok =
        keeper_attest(exchange->keeper, &exchange->attester->policy->owner, &verifier->voucher,
                      &exchange->challenge.cookie, &exchange->module, error) &&
        write_request(exchange, out, error);
    pthread_mutex_unlock(&lock);
    return ok;
}

bool attest(const struct attester *attester, struct keeper *keeper,
            const struct policy_verifier *verifier, const struct endpoint *address,
            struct attestation *result, struct error *error)
{
    *result = (struct attestation){0};
    struct exchange exchange = {
        attester, keeper, result,
        .hello = {.header = as_attest_header_for(AS_HELLO), .site = attester->policy->site}};
    exchange.is_stream = !fits_datagram(&exchange);
    exchange.fd = endpoint_connect(address, exchange.is_stream ? SOCK_STREAM : SOCK_DGRAM,
                                   STREAM_WAIT_MS, error);
    if (exchange.fd < 0)
        return false;
    random_fill(exchange.hello.nonce, sizeof exchange.hello.nonce);
    uint8_t bytes[AS_MAX_STREAMED];
    struct writer request = WRITER_ON(bytes);
    bool ok = ask(&exchange, SPAN_OF(exchange.hello), take_challenge, error) &&
              make_request(&exchange, verifier, &request, error) &&
              ask(&exchange, written(&request), take_decision, error);
    close(exchange.fd);
    explicit_bzero(&exchange, sizeof exchange);
    return ok;
}
