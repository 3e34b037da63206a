/* Whole files: read within a limit, written all or not at all. */
#ifndef LIB_BASE_FILE_H
#define LIB_BASE_FILE_H

#include <limits.h>
#include <stdio.h>
#include <sys/types.h>

#include "lib/base/cursor.h"
#include "lib/base/error.h"

enum {
    MODE_PUBLIC = 0644,
    MODE_SECRET = 0600,
};

/* Returned by value, so that `path_in(folder, name).text` can be an argument. */
struct path {
    char text[PATH_MAX];
};

/* Empty, which names no file, if it would be too long. */
struct path path_in(const char *folder, const char *name);

/* A file in the folder of the running program. */
bool path_beside_program(const char *name, struct path *path, struct error *error);

struct contents {
    char *data; /* has a terminator after its last byte */
    size_t size;
};

/* For a process that has given up the right to open its own files. NULL, with errno, on failure. */
typedef FILE *file_opener(const char *path);
void file_set_opener(file_opener *open_for_reading);

bool file_read(const char *path, size_t limit, struct contents *contents, struct error *error);
/* As an editor on any system saved it: the result has no byte order mark, plain spaces for no-break
 * ones, and LF line ends. */
bool file_read_text(const char *path, struct contents *contents, struct error *error);
bool file_read_long_text(const char *path, size_t limit, struct contents *contents,
                         struct error *error);
/* Makes such text of what file_read() gave. It frees that on failure. */
bool file_tidy_text(const char *path, struct contents *contents, struct error *error);
/* Text with no line indented, since OpenSSL passes over such a block in silence. */
bool file_read_pem(const char *path, struct contents *contents, struct error *error);

static inline struct span contents_span(const struct contents *contents)
{
    return (struct span){(const uint8_t *)contents->data, contents->size};
}

/* Wipes them first, since they may be a key. */
void contents_free(struct contents *contents);

/* Warns if a file of secrets is open to other users. */
void file_warn_if_exposed(const char *path);

/* A file in the making. Its path keeps the old contents until the commit. It keeps its owner, and
 * unless it is a secret its mode. A device or a pipe is written directly. */
struct draft {
    FILE *stream;
    char path[PATH_MAX], temporary[PATH_MAX + 8];
};

bool draft_open(struct draft *draft, const char *path, mode_t mode, struct error *error);
bool draft_commit(struct draft *draft, struct error *error);
void draft_abandon(struct draft *draft);

bool file_write(const char *path, mode_t mode, struct span bytes, struct error *error);

#endif
