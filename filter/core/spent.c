#include "filter/core/spent.h"

#include <string.h>

/* Puts one run in the place of those from `from` up to `to`, which may be none. */
static void replace(struct spent *spent, size_t from, size_t to, struct stretch run)
{
    memmove(&spent->runs[from + 1], &spent->runs[to], (spent->count - to) * sizeof run);
    spent->runs[from] = run;
    spent->count = spent->count - (to - from) + 1;
}

/* Of the gap after a run. */
static double worth(const struct stretch *run, uint64_t now)
{
    uint64_t first = run[0].end, end = run[1].first;
    uint64_t distance = now < first ? first - now : now > end ? now - end : 0;
    return (double)(end - first) / ((double)distance + 1);
}

void spent_add(struct spent *spent, struct stretch run, uint64_t now)
{
    struct stretch *runs = spent->runs;
    size_t from = 0, to;
    while (from < spent->count && runs[from].end < run.first)
        from++;
    for (to = from; to < spent->count && runs[to].first <= run.end; to++) {
        run.first = runs[to].first < run.first ? runs[to].first : run.first;
        run.end = runs[to].end > run.end ? runs[to].end : run.end;
    }
    replace(spent, from, to, run);
    if (spent->count <= SPENT_RUNS)
        return;
    size_t least = 0;
    for (size_t i = 1; i + 1 < spent->count; i++)
        if (worth(&runs[i], now) < worth(&runs[least], now))
            least = i;
    replace(spent, least, least + 2, (struct stretch){runs[least].first, runs[least + 1].end});
}

uint64_t spent_skip(const struct spent *spent, uint64_t number)
{
    for (const struct stretch *run = spent->runs; run < spent->runs + spent->count; run++)
        if (run->first <= number && number < run->end)
            return run->end;
    return number;
}
