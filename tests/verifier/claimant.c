/* Claims the same TPMs as its rivals do, and prints who holds each. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "verifier/ca/registry.h"

enum {
    TPMS = 300,
    STEP_US = 3000,
};

int main(int argc, char **argv)
{
    struct error error = {"usage: claimant sqlite|postgres WHERE NUMBER"};
    struct database *database = NULL;
    if (argc == 4)
        database = (strcmp(argv[1], "sqlite") ? database_open_postgres
                                              : database_open_sqlite)(argv[2], &error);
    if (!database)
        return report(&error, EXIT_UNUSABLE);
    for (int i = 0; i < TPMS; i++) {
        /* Every other one first gets a registration that has expired. */
        struct registration claim = {.ek = {{(uint8_t)i, (uint8_t)(i >> 8)}}}, holder;
        if (i % 2 && !registry_claim(database, claim, -1, &holder, &error))
            return report(&error, EXIT_REJECTED);
        claim.expiry = 10;
        claim.ak.bytes[0] = (uint8_t)strtoul(argv[3], NULL, 10);
        usleep(STEP_US - clock_steady_ns() / 1000 % STEP_US); /* all wake together */
        if (!registry_claim(database, claim, 5, &holder, &error))
            return report(&error, EXIT_REJECTED);
        printf("%u\n", holder.ak.bytes[0]);
    }
    database->close(database);
    return EXIT_DONE;
}
