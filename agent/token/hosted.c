#include "agent/token/hosted.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/memory.h"
#include "minivisor/modules/traffic/serve.h"

struct traffic_module *hosted_module_new(void)
{
    struct traffic_module *module = must_allocate(1, sizeof *module);
    mlock(module, sizeof *module); /* out of swap, where the limits allow */
    uint8_t seed[TRAFFIC_SEED_SIZE];
    if (getentropy(seed, sizeof seed) < 0)
        abort();
    traffic_init(module, seed);
    explicit_bzero(seed, sizeof seed);
    return module;
}

void hosted_module_free(struct traffic_module *module)
{
    if (module)
        explicit_bzero(module, sizeof *module);
    free(module);
}

enum as_call_status hosted_module_call(struct traffic_module *module, uint8_t operation,
                                       struct span request, void *answer, size_t *size)
{
    /* To start it again would let the caller choose its seed. The rest need MiniVisor's vault. */
    if (operation < AS_OP_ATTEST || operation > AS_OP_ANNOTATE)
        return AS_CALL_UNKNOWN;
    struct module_call call = {operation,
                               .now_ms = clock_steady_ms(),
                               .request = request.data,
                               .answer = answer,
                               .request_size = (uint32_t)request.size,
                               .answer_room = (uint32_t)*size};
    enum as_call_status status = traffic_serve(module, &call);
    *size = call.answer_size;
    return status;
}
