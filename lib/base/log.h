/* A line on standard error for each event. Control characters are replaced, so text from a peer
 * or a file can neither forge a line nor drive a terminal. */
#ifndef LIB_BASE_LOG_H
#define LIB_BASE_LOG_H

#include "lib/base/error.h"

void log_line(const char *level, const char *format, ...) PRINTF_LIKE(2, 3);

#define log_info(...)    log_line("", __VA_ARGS__)
#define log_warning(...) log_line("warning: ", __VA_ARGS__)
#define log_error(...)   log_line("error: ", __VA_ARGS__)

/* Prints text on standard output, with the same replacement. */
void print_plain(const char *text);

/* Logs the error and returns `status`, for `return report(&error, EXIT_UNUSABLE)`. */
int report(const struct error *error, int status);

#endif
