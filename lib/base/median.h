#ifndef LIB_BASE_MEDIAN_H
#define LIB_BASE_MEDIAN_H

#include <stddef.h>

/* Sorts the values. */
double median(double *values, size_t count);
/* The standard deviation, as the median of the distances from the median tells it. A few wild
 * values do not move it. Sorts them too. */
double robust_deviation(double *values, size_t count);

#endif
