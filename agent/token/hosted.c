#include "agent/token/hosted.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "minivisor/modules/mail/mail.h"
#include "minivisor/modules/traffic/traffic.h"

struct hosted {
    const struct module_kind *kind;
    struct wallet *module;
    uint64_t started_ms;
};

static enum as_call_status serve(struct hosted *hosted, uint8_t operation, struct span request,
                                 void *answer, size_t *size)
{
    struct module_call call = {operation,
                               .now_ms = clock_steady_ms() - hosted->started_ms,
                               .may_save = true,
                               .request = request.data,
                               .answer = answer,
                               .request_size = (uint32_t)request.size,
                               .answer_room = (uint32_t)*size};
    enum as_call_status status = module_serve(hosted->kind, hosted->module, &call);
    *size = call.answer_size;
    return status;
}

/* The state's key stays zero: there is none that root could not get. Its seal finds damage. */
struct hosted *hosted_new(uint8_t module)
{
    const struct module_kind *kind = module == AS_MODULE_MAIL ? &mail_kind : &traffic_kind;
    struct hosted *hosted = must_allocate(1, sizeof *hosted);
    *hosted = (struct hosted){kind, must_allocate(1, kind->size), clock_steady_ms()};
    mlock(hosted->module, kind->size); /* out of swap, where the limits allow */
    struct module_secrets secrets = {0};
    if (getentropy(&secrets.seed, sizeof secrets.seed) < 0)
        abort();
    serve(hosted, MODULE_OP_START, SPAN_OF(secrets), NULL, &(size_t){0});
    explicit_bzero(&secrets, sizeof secrets);
    return hosted;
}

void hosted_free(struct hosted *hosted)
{
    if (!hosted)
        return;
    explicit_bzero(hosted->module, hosted->kind->size);
    free(hosted->module);
    free(hosted);
}

enum as_call_status hosted_call(struct hosted *hosted, uint8_t operation, struct span request,
                                void *answer, size_t *size)
{
    /* To start it again would let the caller choose its seed. Only mail's history is worth keeping.
     */
    if (operation == MODULE_OP_START || (operation > AS_OP_ANNOTATE && hosted->kind != &mail_kind))
        return AS_CALL_UNKNOWN;
    return serve(hosted, operation, request, answer, size);
}
