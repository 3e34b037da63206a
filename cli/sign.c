#include <stdio.h>

#include "cli/commands.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/config/arguments.h"
#include "lib/config/values.h"
#include "lib/policy/defaults.h"
#include "lib/policy/signature.h"

struct options {
    char key[PATH_MAX], policy[PATH_MAX];
    uint64_t valid_ms;
};

static const struct setting settings[] = {
    {"key", value_text, offsetof(struct options, key), REQUIRED, "FILE", "the owner's private key"},
    {"valid", value_duration, offsetof(struct options, valid_ms), 0, "TIME",
     "how long the signature lasts; the default is 365d"},
    {"policy", value_text, offsetof(struct options, policy), REQUIRED | POSITIONAL, "POLICY",
     "the file, which is signed in place"},
    {0}};

static const struct usage usage = {"assayer sign",
                                   "Checks a policy, gives it the next serial and signs it.",
                                   "assayer sign --key site/owner.key site/policy.conf", settings};

static bool sign(const struct options *options, struct error *error)
{
    uint64_t expiry = clock_unix_seconds() + options->valid_ms / MS_PER_SECOND;
    if (options->valid_ms < MS_PER_SECOND || expiry > UINT32_MAX)
        return fail(error, "--valid must be at least a second, and end before the year 2106");
    struct contents text = {0};
    EVP_PKEY *owner = key_load_private(options->key, error);
    bool ok = owner && file_read_text(options->policy, &text, error) &&
              policy_sign(options->policy, text.data, owner, (uint32_t)expiry, error);
    contents_free(&text);
    EVP_PKEY_free(owner);
    return ok;
}

int command_sign(int argc, char **argv)
{
    struct options options = {.valid_ms = DEFAULT_POLICY_SECONDS * MS_PER_SECOND};
    arguments_parse(&usage, argc, argv, &options);
    struct error error;
    if (!sign(&options, &error))
        return report(&error, EXIT_UNUSABLE);
    printf("Signed %s. Give it to each part of the site; reload the filter, restart the verifier "
           "and the CA, and install the stripper again.\n",
           options.policy);
    return EXIT_DONE;
}
