#include "lib/evidence/ak.h"

#include <openssl/ec.h>
#include <string.h>
#include <tss2/tss2_mu.h>

enum {
    COORDINATE_SIZE = 32,
};

static bool check(const TPMT_PUBLIC *area, struct error *error)
{
    if ((area->objectAttributes & (AK_ATTRIBUTES | TPMA_OBJECT_DECRYPT)) != AK_ATTRIBUTES)
        return fail(error, "the AK must be a restricted signing key that was made in its TPM and "
                           "cannot leave it");
    if (area->type != TPM2_ALG_ECC || area->parameters.eccDetail.curveID != TPM2_ECC_NIST_P256 ||
        area->nameAlg != TPM2_ALG_SHA256 || area->unique.ecc.x.size > COORDINATE_SIZE ||
        area->unique.ecc.y.size > COORDINATE_SIZE)
        return fail(error, "the AK must be a P-256 key named with SHA-256");
    return true;
}

EVP_PKEY *ak_read(struct span public_area, struct error *error)
{
    TPMT_PUBLIC area = {0};
    size_t used = 0;
    if (Tss2_MU_TPMT_PUBLIC_Unmarshal(public_area.data, public_area.size, &used, &area) ||
        used != public_area.size) {
        error_set(error, "the AK is malformed");
        return NULL;
    }
    if (!check(&area, error))
        return NULL;
    const TPMS_ECC_POINT *given = &area.unique.ecc;
    struct as_public_key point = {{POINT_CONVERSION_UNCOMPRESSED}};
    uint8_t *x_end = point.bytes + 1 + COORDINATE_SIZE, *y_end = x_end + COORDINATE_SIZE;
    memcpy(x_end - given->x.size, given->x.buffer, given->x.size);
    memcpy(y_end - given->y.size, given->y.buffer, given->y.size);
    EVP_PKEY *key = key_from_public(&point);
    if (!key)
        error_set(error, "the AK is not a point on P-256");
    return key;
}

struct ak_name ak_name_of(struct span public_area)
{
    struct ak_name name = {.hash = hash_of(NULL, public_area)};
    as_put16(&name.algorithm, TPM2_ALG_SHA256);
    return name;
}
