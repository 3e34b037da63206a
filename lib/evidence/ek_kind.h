/* The endorsement keys of the TCG's EK Credential Profile that a CA can enrol. */
#ifndef LIB_EVIDENCE_EK_KIND_H
#define LIB_EVIDENCE_EK_KIND_H

enum ek_kind {
    EK_RSA2048,
    EK_P256,
    EK_P384,
    EK_OTHER,
};

static const char *const ek_kind_names[] __attribute__((unused)) = {"rsa2048", "p256", "p384", 0};

#endif
