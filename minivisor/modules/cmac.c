#include "minivisor/modules/cmac.h"

static void absorb(const struct cmac *cmac, uint8_t *state, const void *blocks, size_t size)
{
    cmac->aes.vtable->mac(&cmac->aes.vtable, state, blocks, size);
}

static void double_block(uint8_t *out, const uint8_t *in)
{
    uint8_t carry = (uint8_t)(0x87 & -(in[0] >> 7));
    for (int i = CMAC_BLOCK - 1; i >= 0; i--) {
        uint8_t byte = in[i];
        out[i] = (uint8_t)(byte << 1) ^ carry;
        carry = byte >> 7;
    }
}

void cmac_init(struct cmac *cmac, const uint8_t key[AS_KEY_SIZE])
{
    static const uint8_t zero[CMAC_BLOCK];
    const br_block_ctrcbc_class *aes = br_aes_x86ni_ctrcbc_get_vtable();
    if (!aes)
        aes = &br_aes_ct64_ctrcbc_vtable;
    aes->init(&cmac->aes.vtable, key, AS_KEY_SIZE);
    __builtin_memset(cmac->whole, 0, CMAC_BLOCK);
    absorb(cmac, cmac->whole, zero, CMAC_BLOCK);
    double_block(cmac->whole, cmac->whole);
    double_block(cmac->padded, cmac->whole);
}

void cmac_tag(const struct cmac *cmac, const void *header, const uint8_t *payload, size_t size,
              uint8_t tag[AS_TAG_SIZE])
{
    uint8_t state[CMAC_BLOCK] = {0}, last[CMAC_BLOCK] = {0};
    const uint8_t *rest = header;
    if (size > 0) {
        absorb(cmac, state, header, AS_HEADER_SIZE);
        rest = payload;
    } else {
        size = AS_HEADER_SIZE;
    }
    size_t inner = (size - 1) / CMAC_BLOCK * CMAC_BLOCK, left = size - inner;
    absorb(cmac, state, rest, inner);

    __builtin_memcpy(last, rest + inner, left);
    if (left < CMAC_BLOCK)
        last[left] = 0x80;
    const uint8_t *subkey = left < CMAC_BLOCK ? cmac->padded : cmac->whole;
    for (int i = 0; i < CMAC_BLOCK; i++)
        state[i] ^= subkey[i];
    absorb(cmac, state, last, CMAC_BLOCK);
    __builtin_memcpy(tag, state, AS_TAG_SIZE);
}
