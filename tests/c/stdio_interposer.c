/* For LD_PRELOAD. It replaces `printf` but not `vprintf`, `puts` with calls of other functions, and
 * `warn` with a function of another type. */
#include <stdarg.h>
#include <stdio.h>

int printf(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("[printf] ", stdout);
    int length = vfprintf(stdout, format, arguments);
    va_end(arguments);
    return length;
}

int puts(const char *line) { return fprintf(stdout, "[puts] %s\n", line); }

void warn(long number) { fprintf(stdout, "[warn] %ld\n", number); }
