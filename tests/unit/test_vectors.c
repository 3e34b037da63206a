/* The worked examples in tests/vectors/trailer.json, through each part that makes or reads them. */
#include <jansson.h>
#include <math.h>

#include "filter/core/check.h"
#include "lib/base/hex.h"
#include "lib/packet/edit.h"
#include "minivisor/modules/cmac.h"
#include "tests/unit/support/support.h"

static json_t *vectors(void)
{
    static json_t *loaded;
    if (!loaded)
        loaded = json_load_file("tests/vectors/trailer.json", 0, NULL);
    assert_true(json_array_size(json_object_get(loaded, "packets")) > 0);
    return loaded;
}

static uint32_t bytes_of(const json_t *object, const char *key, void *out)
{
    struct error error;
    const json_t *hex = json_object_get(object, key);
    assert_done(hex_decode(json_string_value(hex), out, json_string_length(hex) / 2, &error));
    return (uint32_t)json_string_length(hex) / 2;
}

static uint64_t number_of(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

static struct verifier_key verifier_key(void)
{
    struct verifier_key key = {.id = (uint16_t)number_of(vectors(), "key_id")};
    bytes_of(vectors(), "verifier_key", key.secret);
    return key;
}

TEST(the_sender_key_is_derived)
{
    struct verifier_key key = verifier_key();
    struct as_token token;
    uint8_t derived[AS_KEY_SIZE], expected[AS_KEY_SIZE];
    bytes_of(vectors(), "token", &token);
    bytes_of(vectors(), "sender_key", expected);
    derive_sender_key(&key, &token, derived);
    assert_memory_equal(derived, expected, sizeof expected);
}

TEST(digests_are_encoded)
{
    const char *count;
    json_t *code;
    json_object_foreach (json_object_get(vectors(), "digest_bytes"), count, code)
        assert_int_equal(as_digest_encode(strtoull(count, NULL, 10)), json_integer_value(code));
    for (int quarter = 0; quarter < 4 * 48; quarter++) {
        uint64_t edge = (uint64_t)exp2l(quarter / 4.0L);
        for (uint64_t x = edge - 1; x <= edge + 1; x++)
            assert_int_equal(as_digest_encode(x), (int)ceill(4 * log2l(1.0L + x)));
    }
    assert_int_equal(as_digest_encode(UINT64_MAX - 1), 255);
    assert_int_equal(as_digest_encode(UINT64_MAX), 255);
}

TEST(annotating_and_stripping_give_the_frames)
{
    uint8_t sender_key[AS_KEY_SIZE], plain[512], annotated[512], work[512], input[512];
    struct cmac cmac;
    bytes_of(vectors(), "sender_key", sender_key);
    cmac_init(&cmac, sender_key);
    size_t index;
    json_t *vector;
    json_array_foreach (json_object_get(vectors(), "packets"), index, vector) {
        uint32_t size = bytes_of(vector, "frame", plain);
        struct packet packet;
        assert_true(
            packet_parse(&packet, LINK_ETHERNET, (struct frame){memcpy(work, plain, size), size}));

        struct as_trailer trailer = {.tail = as_tail_for((uint16_t)packet.payload_size)};
        bytes_of(vectors(), "token", &trailer.token);
        bytes_of(vector, "digest", &trailer.stamp.digest);
        as_put32(&trailer.stamp.time, (uint32_t)number_of(vector, "time_ms"));
        as_put32(&trailer.stamp.nonce, (uint32_t)number_of(vector, "nonce"));
        struct as_mac_header header;
        as_mac_header_fill(&header, packet_destination(&packet), packet.protocol, packet.port,
                           &trailer.stamp);
        bytes_of(vector, "mac_input", input);
        assert_memory_equal(&header, input, sizeof header);
        cmac_tag(&cmac, &header, packet.payload, packet.payload_size, trailer.tag);

        packet_append(&packet, &trailer, sizeof trailer);
        assert_memory_equal(work, annotated, bytes_of(vector, "annotated_frame", annotated));
        packet_cut(&packet, sizeof trailer);
        assert_memory_equal(work, plain, size);
    }
}

TEST(every_engine_finds_them_valid)
{
    struct error error;
    struct verifier_key key = verifier_key();
    struct policy *policy = policy_new();
    policy_add_zone(policy, "all");
    struct rules *rules = rules_build(&(struct site_source){policy, {&key, 1}}, 1, &error);
    for (const struct mac_engine *const *engine = mac_engines; *engine; engine++) {
        struct checker checker = {rules, replay_new(1000, 1, false, &error), .audit = audit_new()};
        mac_init(&checker.mac, *engine);
        const json_t *packets = json_object_get(vectors(), "packets");
        for (size_t i = 0; (*engine)->usable() && i < json_array_size(packets); i++) {
            const json_t *vector = json_array_get(packets, i);
            uint8_t bytes[512];
            struct frame frame = {bytes, bytes_of(vector, "annotated_frame", bytes)};
            struct outcome outcome;
            check_burst(&checker, &frame, 1, number_of(vector, "time_ms"), &outcome);
            assert_string_equal(as_verdict_name(outcome.verdict), "valid");
        }
        mac_free(&checker.mac);
        replay_free(checker.replay);
        free(checker.audit);
    }
    rules_free(rules);
    policy_free(policy);
}

RUN_TESTS(CASE(the_sender_key_is_derived), CASE(digests_are_encoded),
          CASE(annotating_and_stripping_give_the_frames), CASE(every_engine_finds_them_valid))
