#include "runtime/guest/crew.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

#include "lib/base/memory.h"
#include "runtime/guest/ram.h"

enum {
    MAX_THREADS = 16, /* more would take longer to start than they save */
};

struct survey *crew_load(struct span profile, struct error *error)
{
    struct {
        struct survey survey;
        struct ram profile;
    } *both = must_allocate_aligned(sizeof *both);
    ram_init_on(&both->profile, profile);
    both->survey.subject.profile = &both->profile.memory;
    if (survey_load(&both->survey))
        return &both->survey;
    free(both);
    error_set(error, "it is not a kernel profile");
    return NULL;
}

static unsigned cpu_count(void)
{
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (unsigned)CPU_COUNT(&cpus) : 1;
}

static void *work(void *survey)
{
    survey_work(survey);
    return NULL;
}

bool crew_survey(struct survey *survey, unsigned threads, struct as_report *report,
                 struct error *error)
{
    pthread_t others[MAX_THREADS];
    size_t started = 0, wanted = as_min(threads ? threads : cpu_count(), MAX_THREADS);
    survey_plan(survey);
    while (started + 1 < wanted && pthread_create(&others[started], NULL, work, survey) == 0)
        started++;
    survey_work(survey);
    while (started)
        pthread_join(others[--started], NULL);
    return survey_conclude(survey, report) || fail(error, "the profile is damaged");
}
