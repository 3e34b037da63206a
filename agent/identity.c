#include "agent/identity.h"

#include <string.h>

#include "lib/base/file.h"

/* The file is this line, the seed, and the certificate as a field. */
static const char heading[16] = "assayer state 1\n";

enum {
    MAX_FILE = sizeof heading + sizeof(struct as_ak_seed) + sizeof(as_be16) + AS_MAX_CERTIFICATE,
};

bool identity_adopt(struct identity *identity, const struct policy *policy, struct span certificate,
                    struct error *error)
{
    if (certificate.size > sizeof identity->certificate)
        return fail(error, "the AK certificate is too large");
    struct certificate read;
    EVP_PKEY *ca = key_from_public(&policy->ca_key);
    bool ok = certificate_read(&read, certificate, ca, &policy->site, 0, error);
    EVP_PKEY_free(ca);
    if (!ok)
        return false;
    memcpy(identity->certificate, certificate.data, certificate.size);
    identity->certificate_size = certificate.size;
    identity->expiry = read.expiry;
    return true;
}

bool identity_load(struct identity *identity, const struct policy *policy, const char *path,
                   struct error *error)
{
    struct contents file;
    *identity = (struct identity){0};
    if (!file_read(path, MAX_FILE, &file, error))
        return false;
    struct reader reader = {.rest = {(const uint8_t *)file.data, file.size}};
    bool known = span_equal(read_span(&reader, sizeof heading), SPAN_OF(heading));
    read_copy(&reader, &identity->seed, sizeof identity->seed);
    struct span certificate = read_field(&reader);
    bool ok = known && read_finished(&reader)
                  ? identity_adopt(identity, policy, certificate, error)
                  : fail(error, "it is not an agent's state in format 1");
    contents_free(&file);
    return ok || fail_in(error, "%s", path);
}

bool identity_save(const struct identity *identity, const char *path, struct error *error)
{
    uint8_t bytes[MAX_FILE];
    struct writer file = WRITER_ON(bytes);
    write_span(&file, SPAN_OF(heading));
    write_span(&file, SPAN_OF(identity->seed));
    write_field(&file, (struct span){identity->certificate, identity->certificate_size});
    return file_write(path, MODE_SECRET, written(&file), error);
}
