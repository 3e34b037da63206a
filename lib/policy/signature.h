/* The owner's signature on a policy. It is the file's last line, and covers all the text before
 * it, with LF line ends and no byte order mark. */
#ifndef LIB_POLICY_SIGNATURE_H
#define LIB_POLICY_SIGNATURE_H

#include <limits.h>

#include "lib/crypto/keys.h"
#include "lib/policy/policy.h"

/* Where a daemon finds a site: the two keys that every config has for it. */
struct policy_source {
    char policy[PATH_MAX];
    char owner[PATH_MAX]; /* the owner's public key */
};

#define POLICY_SOURCE_SETTINGS(type, field)                                         \
    {"policy", value_text, offsetof(type, field.policy), .flags = REQUIRED | PATH}, \
    {                                                                               \
        "owner", value_text, offsetof(type, field.owner), .flags = REQUIRED | PATH  \
    }

/* Reads a policy that the owner signed and that has not expired. NULL on failure. */
struct policy *policy_load(const struct policy_source *source, uint32_t now, struct error *error);

/* Writes the policy in `text` to `path` with a new [signature] section and the next serial. */
bool policy_sign(const char *path, const char *text, EVP_PKEY *owner, uint32_t expiry,
                 struct error *error);

#endif
