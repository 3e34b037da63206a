/* hash_of(), of bytes in parts, with no allocation: for the sandbox, and for each packet. */
#ifndef LIB_CRYPTO_BARE_HASH_H
#define LIB_CRYPTO_BARE_HASH_H

#include <assayer/keys.h>

#include "lib/base/cursor.h"

struct as_hash hash_of_parts(const char *label, const struct span *parts, size_t count);

/* `...` is the parts. */
#define HASH_OF(label, ...)                            \
    hash_of_parts(label, (struct span[]){__VA_ARGS__}, \
                  sizeof((struct span[]){__VA_ARGS__}) / sizeof(struct span))

#endif
