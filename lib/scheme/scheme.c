#include "lib/scheme/scheme.h"

const struct scheme *const schemes[AS_SCHEME_COUNT] = {
    [AS_SCHEME_SYMMETRIC] = &scheme_symmetric,
    [AS_SCHEME_ASYMMETRIC] = &scheme_asymmetric,
};

void schemes_open(struct scheme_memories *memories)
{
    for (int number = 1; number < AS_SCHEME_COUNT; number++)
        memories->of[number] = schemes[number]->open();
}

void schemes_close(struct scheme_memories *memories)
{
    for (int number = 1; number < AS_SCHEME_COUNT; number++)
        if (memories->of[number])
            schemes[number]->close(memories->of[number]);
}
