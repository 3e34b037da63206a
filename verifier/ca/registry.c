#include "verifier/ca/registry.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/file.h"

enum {
    FORMAT = 1, /* SQLite's user_version */
    BUSY_MS = 2000,
};

static const char schema[] = "BEGIN IMMEDIATE;"
                             "CREATE TABLE IF NOT EXISTS registrations ("
                             "  site BLOB NOT NULL, ek BLOB NOT NULL, ak BLOB NOT NULL,"
                             "  seed BLOB NOT NULL, expiry INTEGER NOT NULL,"
                             "  PRIMARY KEY (site, ek)) WITHOUT ROWID;"
                             "PRAGMA user_version = 1;"
                             "COMMIT;";

/* One statement, so that two claims at once cannot both win. */
static const char claim_sql[] = "INSERT INTO registrations VALUES (?1, ?2, ?3, ?4, ?5)"
                                " ON CONFLICT DO UPDATE SET"
                                "  ak = iif(expiry <= ?6, ?3, ak),"
                                "  seed = iif(expiry <= ?6, ?4, seed),"
                                "  expiry = iif(expiry <= ?6, ?5, expiry)"
                                " RETURNING ak, seed, expiry";

static bool prepare_schema(sqlite3 *registry, struct error *error)
{
    sqlite3_stmt *query = NULL;
    int format = -1;
    if (sqlite3_prepare_v2(registry, "PRAGMA user_version", -1, &query, NULL) == SQLITE_OK &&
        sqlite3_step(query) == SQLITE_ROW)
        format = sqlite3_column_int(query, 0);
    else
        error_set(error, "%s", sqlite3_errmsg(registry));
    sqlite3_finalize(query);
    if (format > FORMAT)
        return fail(error, "it is in format %d; this release reads %d", format, FORMAT);
    if (format == 0 && sqlite3_exec(registry, schema, NULL, NULL, NULL) != SQLITE_OK)
        return fail(error, "%s", sqlite3_errmsg(registry));
    return format >= 0;
}

sqlite3 *registry_open(const char *path, struct error *error)
{
    /* It links TPMs to their pseudonyms, so it is a secret. */
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, MODE_SECRET);
    if (fd < 0) {
        error_set_errno(error, "cannot open %s", path);
        return NULL;
    }
    close(fd);
    sqlite3 *registry = NULL;
    if (sqlite3_open_v2(path, &registry, SQLITE_OPEN_READWRITE, NULL) != SQLITE_OK)
        error_set(error, "%s", sqlite3_errmsg(registry));
    else if (sqlite3_busy_timeout(registry, BUSY_MS) == SQLITE_OK &&
             prepare_schema(registry, error))
        return registry;
    error_wrap(error, "%s", path);
    sqlite3_close(registry);
    return NULL;
}

static bool bind_bytes(sqlite3_stmt *statement, int number, struct span bytes)
{
    return sqlite3_bind_blob(statement, number, bytes.data, (int)bytes.size, SQLITE_STATIC) ==
           SQLITE_OK;
}

static bool column_bytes(sqlite3_stmt *statement, int number, void *out, size_t size)
{
    if ((size_t)sqlite3_column_bytes(statement, number) != size)
        return false;
    memcpy(out, sqlite3_column_blob(statement, number), size);
    return true;
}

bool registry_claim(sqlite3 *registry, const struct registration *claim, uint32_t now,
                    struct registration *holder, struct error *error)
{
    sqlite3_stmt *statement = NULL;
    *holder = *claim;
    bool ok = sqlite3_prepare_v2(registry, claim_sql, -1, &statement, NULL) == SQLITE_OK &&
              bind_bytes(statement, 1, SPAN_OF(claim->site)) &&
              bind_bytes(statement, 2, SPAN_OF(claim->ek)) &&
              bind_bytes(statement, 3, SPAN_OF(claim->ak)) &&
              bind_bytes(statement, 4, SPAN_OF(claim->seed)) &&
              sqlite3_bind_int64(statement, 5, claim->expiry) == SQLITE_OK &&
              sqlite3_bind_int64(statement, 6, now) == SQLITE_OK &&
              sqlite3_step(statement) == SQLITE_ROW &&
              column_bytes(statement, 0, &holder->ak, sizeof holder->ak) &&
              column_bytes(statement, 1, &holder->seed, sizeof holder->seed);
    if (ok)
        holder->expiry = (uint32_t)sqlite3_column_int64(statement, 2);
    ok = ok && sqlite3_step(statement) == SQLITE_DONE; /* which commits */
    if (!ok)
        error_set(error, "the CA's database failed: %s", sqlite3_errmsg(registry));
    sqlite3_finalize(statement);
    return ok;
}
