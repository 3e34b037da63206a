/* Runs a survey in an ordinary program, on threads. */
#ifndef RUNTIME_GUEST_CREW_H
#define RUNTIME_GUEST_CREW_H

#include "lib/base/cursor.h"
#include "lib/base/error.h"
#include "minivisor/modules/survey/survey.h"

/* Loaded with a profile, whose bytes must outlast it. NULL if they are none. Free it with free().
 */
struct survey *crew_load(struct span profile, struct error *error);

/* Plans, works and concludes, once the subject is held. 0 threads means one for each CPU. */
bool crew_survey(struct survey *survey, unsigned threads, struct as_report *report,
                 struct error *error);

#endif
