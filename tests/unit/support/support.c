#include "tests/unit/support/support.h"

#include "lib/base/memory.h"

void assert_says(const char *text, const char *words)
{
    if (!strstr(text, words))
        fail_msg("expected \"%s\" in \"%s\"\n", words, text);
}

uint64_t chance(uint64_t below)
{
    static uint64_t counter;
    if (!counter) {
        const char *seed = getenv("ASSAYER_SEED");
        counter = seed ? strtoull(seed, NULL, 10) : 1;
    }
    uint64_t x = counter += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return (x ^ x >> 31) % below;
}

void chance_fill(void *out, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)out)[i] = (uint8_t)chance(256);
}

void oracle_aes(const uint8_t *key, const void *block, uint8_t *out)
{
    int size;
    EVP_CIPHER_CTX *aes = EVP_CIPHER_CTX_new();
    assert_true(EVP_EncryptInit(aes, EVP_aes_128_ecb(), key, NULL));
    assert_true(EVP_EncryptUpdate(aes, out, &size, block, 16));
    EVP_CIPHER_CTX_free(aes);
}

void oracle_cmac(const uint8_t *key, const void *header, struct span payload, uint8_t out[16])
{
    uint8_t *message = must_allocate(32 + payload.size, 1);
    memcpy(message, header, 32);
    memcpy(message + 32, payload.data, payload.size);
    assert_non_null(EVP_Q_mac(NULL, "CMAC", NULL, "AES-128-CBC", NULL, key, 16, message,
                              32 + payload.size, out, 16, NULL));
    free(message);
}

static uint32_t add_up(const uint8_t *bytes, size_t size, uint32_t sum)
{
    for (size_t i = 0; i < size; i++)
        sum += i % 2 ? bytes[i] : bytes[i] * 256U;
    return sum % 0xffff;
}

bool oracle_frame_is_sound(struct frame frame)
{
    const uint8_t *ip = frame.data + 14;
    bool ipv4 = ip[0] >> 4 == 4;
    const uint8_t *transport = ip + (ipv4 ? 20 : 40);
    uint32_t size = frame.size - (uint32_t)(transport - frame.data), protocol = ip[ipv4 ? 9 : 6];
    if (ipv4 ? ip[2] * 256U + ip[3] != size + 20 || add_up(ip, 20, 0)
             : ip[4] * 256U + ip[5] != size)
        return false;
    if (protocol == AS_UDP && transport[4] * 256U + transport[5] != size)
        return false;
    uint32_t pseudo = add_up(ip + (ipv4 ? 12 : 8), ipv4 ? 8 : 32, protocol + size);
    return add_up(transport, size, protocol == AS_ICMP ? 0 : pseudo) == 0;
}

struct endpoint endpoint_of(const char *text)
{
    struct error error;
    struct endpoint endpoint;
    assert_done(endpoint_parse(text, 443, &endpoint, &error));
    return endpoint;
}

void make_frame(struct test_frame *frame, const char *from, const char *to, uint8_t protocol,
                size_t payload_size)
{
    uint8_t payload[sizeof frame->bytes];
    chance_fill(payload, payload_size);
    packet_build(&frame->packet, frame->bytes,
                 &(struct blueprint){.source = endpoint_of(from),
                                     .destination = endpoint_of(to),
                                     .protocol = protocol,
                                     .tcp_flags = AS_TCP_ACK,
                                     .payload = {payload, payload_size}});
}

struct frame frame_of(struct test_frame *frame)
{
    return packet_frame(&frame->packet, frame->bytes);
}

struct policy *policy_of(const char *text)
{
    struct error error;
    struct policy *policy = policy_parse("policy", text, &error);
    assert_done(policy);
    return policy;
}
