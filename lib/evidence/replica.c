#include "lib/evidence/replica.h"

#include <assayer/checksum.h>
#include <assayer/launch.h>
#include <string.h>

#include "lib/crypto/hash.h"

bool replica_load(struct replica *replica, const char *path, struct error *error)
{
    *replica = (struct replica){0};
    if (!file_read(path, AS_MAX_IMAGE, &replica->file, error))
        return false;
    struct span image = contents_span(&replica->file);
    const struct as_image_header *header = (const void *)image.data;
    if (!as_image_is_whole(image.data, image.size) || header->rest_size < sizeof(uint64_t)) {
        replica_free(replica);
        return fail(error, "%s: it is not a whole MiniVisor image in format 1", path);
    }
    replica->hash = hash_of(NULL, image);
    replica->rest = (struct span){image.data + header->loader_size, header->rest_size};
    return true;
}

void replica_free(struct replica *replica)
{
    contents_free(&replica->file);
    *replica = (struct replica){0};
}

static uint64_t read_copied_word(const void *rest, uint64_t address)
{
    uint64_t word;
    memcpy(&word, (const uint8_t *)rest + (address - AS_CHECKSUM_BASE), sizeof word);
    return le64toh(word);
}

struct as_hash replica_proof(const struct replica *replica, struct as_timed_nonce nonce,
                             uint32_t rounds, const struct as_report *report)
{
    struct as_vouched_report vouched = {as_checksum(hash_of(AS_LABEL_TIMED, SPAN_OF(nonce)), rounds,
                                                    AS_CHECKSUM_BASE, (uint32_t)replica->rest.size,
                                                    read_copied_word, replica->rest.data),
                                        *report};
    return hash_of(AS_LABEL_REPORT, SPAN_OF(vouched));
}
