/* The Sender Token, and the trailer that follows an annotated packet's payload. */
#ifndef ASSAYER_TRAILER_H
#define ASSAYER_TRAILER_H

#include <assayer/limits.h>
#include <assayer/scheme.h>

enum {
    AS_TRAILER_VERSION = 1,
    AS_MODULE_TRAFFIC = 1,
    AS_MODULE_MAIL = 2,
    AS_MODULE_MEMBER = 4, /* of a group; only in the process tier */
};

enum as_tier {
    AS_TIER_PROCESS = 1,
    AS_TIER_MINIVISOR = 2,
    AS_TIER_MASK = 3,   /* the other bits of the byte are flags */
    AS_TIER_INTACT = 4, /* a survey has just found the kernel intact */
};

/* In the symmetric scheme, sender key = AES-128(verifier key, token) */
struct as_token {
    as_be16 key_id;
    uint8_t module;
    uint8_t tier;
    as_be32 expiry; /* Unix seconds: the first at which the token is no good */
    as_be64 sender;
};

/* What the sender has sent to this site. Each figure is as_digest_encode() of the count. */
struct as_digest {
    uint8_t packets;      /* in the last second */
    uint8_t bytes;        /* in the last second */
    uint8_t destinations; /* in the last minute */
};

/* What the module says of one packet. */
struct as_stamp {
    as_be32 time; /* Unix milliseconds modulo 2^32 */
    as_be32 nonce;
    struct as_digest digest;
};

/* A trailer is this, its scheme's proof, and a tail. */
struct as_claim {
    struct as_token token;
    struct as_stamp stamp;
};

/* The last bytes of every scheme's trailer. */
struct as_tail {
    uint8_t magic[5];
    uint8_t version;
    uint8_t scheme;
    as_be16 length; /* of the transport payload without the trailer */
};

/* The symmetric scheme's. */
struct as_trailer {
    struct as_token token;
    struct as_stamp stamp;
    uint8_t tag[AS_TAG_SIZE];
    struct as_tail tail;
};

/* The asymmetric scheme's. */
struct as_signed_trailer {
    struct as_claim claim;
    struct as_signed_proof proof;
    struct as_tail tail;
};

/* The capability scheme has no token, and three forms of trailer, each with a number of its own.
 * They are in <assayer/capability.h>. */
enum {
    AS_FORM_LONG = 3,
    AS_FORM_SHORT,
    AS_FORM_ANNOTATED,
    AS_LONG_SIZE = 60,
    AS_SHORT_SIZE = 16,
};

enum {
    AS_GROUP_SIZE = 405,
    /* A bit for each that the stripper takes off. The porter takes the group scheme's. */
    AS_KNOWN_SCHEMES = (2 << AS_FORM_ANNOTATED) - 2,
    AS_MAX_STRIPPED = sizeof(struct as_claim) + AS_MAX_PROOF + sizeof(struct as_tail),
    AS_MAX_TRAILER = AS_GROUP_SIZE,
};

/* A proof covers this and the payload. A tag is the first bytes of their AES-CMAC under the sender
 * key. */
struct as_mac_header {
    struct as_address destination;
    struct as_stamp stamp;
    uint8_t protocol;
    as_be16 port; /* 0 for ICMP */
    uint8_t version;
    uint8_t scheme;
};

AS_ASSERT_SIZE(struct as_token, 16);
AS_ASSERT_SIZE(struct as_claim, 27);
AS_ASSERT_SIZE(struct as_trailer, 44);
AS_ASSERT_SIZE(struct as_signed_trailer, 197);
AS_ASSERT_SIZE(struct as_mac_header, AS_HEADER_SIZE);
AS_ASSERT_OFFSET(struct as_mac_header, stamp, 16);
AS_ASSERT_OFFSET(struct as_mac_header, protocol, 27);
AS_ASSERT_OFFSET(struct as_mac_header, port, 28);
AS_ASSERT_OFFSET(struct as_trailer, token.sender, 8);
AS_ASSERT_OFFSET(struct as_trailer, stamp, 16);
AS_ASSERT_OFFSET(struct as_trailer, stamp.digest, 24);
AS_ASSERT_OFFSET(struct as_trailer, tag, 27);
AS_ASSERT_OFFSET(struct as_trailer, tail, 35);
AS_ASSERT_OFFSET(struct as_trailer, tail.length, 42);

/* 0 for a scheme that is not known. */
AS_INLINE uint32_t as_trailer_size(uint8_t scheme)
{
    if (as_proof_size(scheme))
        return sizeof(struct as_claim) + as_proof_size(scheme) + sizeof(struct as_tail);
    if (scheme == AS_FORM_SHORT)
        return AS_SHORT_SIZE;
    if (scheme == AS_FORM_ANNOTATED)
        return sizeof(struct as_trailer) + AS_LONG_SIZE;
    if (scheme == AS_SCHEME_GROUP)
        return AS_GROUP_SIZE;
    return scheme == AS_FORM_LONG ? AS_LONG_SIZE : 0;
}

/* What a packet counts for in a digest. No proof covers the headers, so their size is taken to be
 * a generous one. */
AS_INLINE uint32_t as_charge(uint8_t scheme, uint16_t payload_size)
{
    return payload_size + AS_HEADER_ALLOWANCE + as_proof_size(scheme) - AS_TAG_SIZE;
}

AS_INLINE struct as_tail as_tail_of(uint8_t scheme, uint16_t payload_size)
{
    return (struct as_tail){{'A', 'S', 'S', 'A', 'Y'},
                            AS_TRAILER_VERSION,
                            scheme,
                            {{(uint8_t)(payload_size >> 8), (uint8_t)payload_size}}};
}

/* Whether a transport payload of `size` bytes is annotated in this scheme, given its last bytes. */
AS_INLINE bool as_tail_is_of(uint8_t scheme, const struct as_tail *tail, uint32_t size)
{
    const struct as_tail known = as_tail_of(scheme, 0);
    const as_be64 *found = (const as_be64 *)tail, *wanted = (const as_be64 *)&known;
    return as_get64(found) >> 8 == as_get64(wanted) >> 8 &&
           as_get16(&tail->length) + as_trailer_size(scheme) == size;
}

/* The scheme in which it is annotated, or AS_SCHEME_NONE. */
AS_INLINE uint8_t as_tail_scheme(const struct as_tail *tail, uint32_t size)
{
    return tail->scheme && tail->scheme <= AS_SCHEME_GROUP &&
                   as_tail_is_of(tail->scheme, tail, size)
               ? tail->scheme
               : AS_SCHEME_NONE;
}

/* These three are for the symmetric scheme. */

AS_INLINE struct as_tail as_tail_for(uint16_t payload_size)
{
    return as_tail_of(AS_SCHEME_SYMMETRIC, payload_size);
}

AS_INLINE bool as_tail_matches(const struct as_tail *tail, uint32_t size)
{
    return as_tail_is_of(AS_SCHEME_SYMMETRIC, tail, size);
}

AS_INLINE void as_mac_header_fill(struct as_mac_header *header, struct as_address destination,
                                  uint8_t protocol, uint16_t port, const struct as_stamp *stamp)
{
    header->destination = destination;
    header->stamp = *stamp;
    header->protocol = protocol;
    as_put16(&header->port, port);
    header->version = AS_TRAILER_VERSION;
    header->scheme = AS_SCHEME_SYMMETRIC;
}

/* ceil(4 * log2(1 + count)), at most 255. No floating point: MiniVisor has none. */
AS_INLINE uint8_t as_digest_encode(uint64_t count)
{
    /* floor(2^63 * 2^(q/4)) */
    static const uint64_t quarter[] = {0x8000000000000000, 0x9837f0518db8a96f, 0xb504f333f9de6484,
                                       0xd744fccad69d6af4};
    if (count == UINT64_MAX)
        return UINT8_MAX;
    int zeros = __builtin_clzll(count + 1);
    unsigned code = 4 * (63 - (unsigned)zeros);
    for (size_t q = 0; q < AS_COUNT(quarter); q++)
        code += (count + 1) << zeros > quarter[q];
    return code > UINT8_MAX ? UINT8_MAX : (uint8_t)code;
}

AS_INLINE const char *as_module_name(uint8_t module)
{
    return module == AS_MODULE_TRAFFIC  ? "traffic"
           : module == AS_MODULE_MAIL   ? "mail"
           : module == AS_MODULE_MEMBER ? "member"
                                        : "unknown";
}

AS_INLINE const char *as_tier_name(uint8_t tier)
{
    switch (tier & AS_TIER_MASK) {
    case AS_TIER_PROCESS:
        return "process";
    case AS_TIER_MINIVISOR:
        return "minivisor";
    default:
        return "unknown";
    }
}

#endif
