/* What the program's imports are pointed at. This is C because stable Rust cannot define variadic
 * functions, and because pthread_cancel must be able to unwind through a write that blocks.
 *
 * A wrapper calls the real function first, with the program's own arguments, so that the output,
 * the result and the checks of _FORTIFY_SOURCE are the real function's. It then makes the text
 * again for the run. Nothing here may call a wrapped function by its name: in a program that links
 * the static library, that would be a call of the wrapper. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
/* A packager's flags must not add checks, such as of %n, that the program did not ask for. */
#undef _FORTIFY_SOURCE
#include <error.h>
#include <pthread.h>
#include <synapsys.h>

#include "text.h"

typedef bool wants_copy_fn(void);
typedef void copy_fn(synapsys_stream stream, const char *bytes, size_t length);

static wants_copy_fn *_Atomic wants_copy;
static copy_fn *_Atomic copy_to_run;

/* wrappers.rs fills this in. */
static struct {
    int (*vprintf)(const char *, va_list);
    int (*vfprintf)(FILE *, const char *, va_list);
    int (*__vprintf_chk)(int, const char *, va_list);
    int (*__vfprintf_chk)(FILE *, int, const char *, va_list);
    int (*puts)(const char *);
    int (*fputs)(const char *, FILE *);
    int (*fputs_unlocked)(const char *, FILE *);
    size_t (*fwrite)(const void *, size_t, size_t, FILE *);
    size_t (*fwrite_unlocked)(const void *, size_t, size_t, FILE *);
    int (*putchar)(int);
    int (*putchar_unlocked)(int);
    int (*fputc)(int, FILE *);
    int (*fputc_unlocked)(int, FILE *);
    int (*putc)(int, FILE *);
    int (*putc_unlocked)(int, FILE *);
    int (*_IO_putc)(int, FILE *);
    void (*perror)(const char *);
    void (*vwarn)(const char *, va_list);
    void (*vwarnx)(const char *, va_list);
    void (*verr)(int, const char *, va_list);
    void (*verrx)(int, const char *, va_list);
    void (*error)(int, int, const char *, ...);
    void (*__assert_fail)(const char *, const char *, unsigned, const char *);
} real;

/* With optimisation, <stdio.h> makes macros of some of those names. */
#undef fwrite_unlocked
#undef putc

/* One call of a wrapper. */
struct call {
    synapsys_stream stream; /* 0 if there is to be no copy. */
    int error;              /* errno as the program left it. */
};

/* Set during a call that is copied. A wrapper that is entered meanwhile was called by an interposer
 * with the same text, or by a signal handler while the run is locked. It copies nothing. */
static __thread volatile bool is_copying;

static struct call begin_call(FILE *file) {
    struct call call = {0, errno};
    if ((file == stdout || file == stderr) && !is_copying && wants_copy()) {
        call.stream = file == stdout ? SYNAPSYS_STDOUT : SYNAPSYS_STDERR;
        is_copying = true;
    }
    errno = call.error;
    return call;
}

static void end_call(struct call *call) {
    if (call->stream) is_copying = false;
}

/* Declares `call`, which ends with its block, even if the thread is cancelled. */
#define CALL(file) __attribute__((cleanup(end_call))) struct call call = begin_call(file)

static void copy_bytes(const struct call *call, const void *bytes, size_t length) {
    if (!call->stream || !length) return;
    int error = errno, cancellation;
    /* A cancellation must not unwind through Rust. */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    copy_to_run(call->stream, bytes, length);
    pthread_setcancelstate(cancellation, NULL);
    errno = error;
}

static void copy_text(const struct call *call, const struct text *text) {
    static const char cut[] = "... [cut]\n";
    copy_bytes(call, text->bytes, text->length);
    if (text->is_cut) copy_bytes(call, cut, sizeof cut - 1);
}

static void copy_formatted(const struct call *call, const char *format, va_list arguments) {
    if (!call->stream || !format) return;
    int error = errno;
    TEXT(text, call->error);
    text_vformat(&text, format, arguments);
    copy_text(call, &text);
    errno = error;
}

static void copy_format(const struct call *call, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    copy_formatted(call, format, arguments);
    va_end(arguments);
}

/* The printf family. Each macro is the body of a function that has a `format`. */

#define PRINT_AND_COPY(file, print)                                                                \
    CALL(file);                                                                                    \
    va_list again;                                                                                 \
    va_copy(again, arguments);                                                                     \
    int result = print;                                                                            \
    copy_formatted(&call, format, again);                                                          \
    va_end(again);                                                                                 \
    return result

#define PASS_ARGUMENTS_TO(print)                                                                   \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    int result = print;                                                                            \
    va_end(arguments);                                                                             \
    return result

static int wrap_vprintf(const char *format, va_list arguments) {
    PRINT_AND_COPY(stdout, real.vprintf(format, arguments));
}

static int wrap_vfprintf(FILE *file, const char *format, va_list arguments) {
    PRINT_AND_COPY(file, real.vfprintf(file, format, arguments));
}

static int wrap___vprintf_chk(int flag, const char *format, va_list arguments) {
    PRINT_AND_COPY(stdout, real.__vprintf_chk(flag, format, arguments));
}

static int wrap___vfprintf_chk(FILE *file, int flag, const char *format, va_list arguments) {
    PRINT_AND_COPY(file, real.__vfprintf_chk(file, flag, format, arguments));
}

static int wrap_printf(const char *format, ...) {
    PASS_ARGUMENTS_TO(wrap_vprintf(format, arguments));
}

static int wrap_fprintf(FILE *file, const char *format, ...) {
    PASS_ARGUMENTS_TO(wrap_vfprintf(file, format, arguments));
}

static int wrap___printf_chk(int flag, const char *format, ...) {
    PASS_ARGUMENTS_TO(wrap___vprintf_chk(flag, format, arguments));
}

static int wrap___fprintf_chk(FILE *file, int flag, const char *format, ...) {
    PASS_ARGUMENTS_TO(wrap___vfprintf_chk(file, flag, format, arguments));
}

/* Sanitizers replace __fprintf_chk with a call of their vfprintf, and have no __vfprintf_chk. */
static int wrap_sanitized_fprintf_chk(FILE *file, int flag, const char *format, ...) {
    (void)flag;
    PASS_ARGUMENTS_TO(wrap_vfprintf(file, format, arguments));
}

/* Strings, blocks and characters. */

static int wrap_puts(const char *line) {
    CALL(stdout);
    int result = real.puts(line);
    /* In one write, so that no other thread of the run comes before the newline. */
    copy_format(&call, "%s\n", line);
    return result;
}

#define WRAP_FPUTS(name)                                                                           \
    static int wrap_##name(const char *string, FILE *file) {                                       \
        CALL(file);                                                                                \
        int result = real.name(string, file);                                                      \
        if (call.stream) copy_bytes(&call, string, strlen(string));                                \
        return result;                                                                             \
    }

#define WRAP_FWRITE(name)                                                                          \
    static size_t wrap_##name(const void *bytes, size_t size, size_t count, FILE *file) {          \
        CALL(file);                                                                                \
        size_t result = real.name(bytes, size, count, file);                                       \
        copy_bytes(&call, bytes, count * size);                                                    \
        return result;                                                                             \
    }

#define WRAP_PUTC(name)                                                                            \
    static int wrap_##name(int character, FILE *file) {                                            \
        CALL(file);                                                                                \
        int result = real.name(character, file);                                                   \
        copy_bytes(&call, &(char){(char)character}, 1);                                            \
        return result;                                                                             \
    }

#define WRAP_PUTCHAR(name)                                                                         \
    static int wrap_##name(int character) {                                                        \
        CALL(stdout);                                                                              \
        int result = real.name(character);                                                         \
        copy_bytes(&call, &(char){(char)character}, 1);                                            \
        return result;                                                                             \
    }

WRAP_FPUTS(fputs)
WRAP_FPUTS(fputs_unlocked)
WRAP_FWRITE(fwrite)
WRAP_FWRITE(fwrite_unlocked)
WRAP_PUTC(fputc)
WRAP_PUTC(fputc_unlocked)
WRAP_PUTC(putc)
WRAP_PUTC(putc_unlocked)
WRAP_PUTC(_IO_putc)
WRAP_PUTCHAR(putchar)
WRAP_PUTCHAR(putchar_unlocked)

/* The messages that glibc composes itself. It prints them through no import, so they are composed
 * again here. Most are copied first, because some of the real functions do not return. */

static void wrap_perror(const char *prefix) {
    CALL(stderr);
    real.perror(prefix);
    if (prefix && *prefix) copy_format(&call, "%s: %m\n", prefix);
    else copy_format(&call, "%m\n");
}

static void copy_warning(bool has_reason, const char *format, va_list arguments) {
    CALL(stderr);
    if (!call.stream) return;
    TEXT(text, call.error);
    text_format(&text, "%s: ", program_invocation_short_name);
    if (format) text_vformat(&text, format, arguments);
    text_format(&text, !has_reason ? "\n" : format ? ": %m\n" : "%m\n");
    copy_text(&call, &text);
    errno = call.error;
}

#define WRAP_WARN(name, has_reason)                                                                \
    static void wrap_v##name(const char *format, va_list arguments) {                              \
        copy_warning(has_reason, format, arguments);                                               \
        real.v##name(format, arguments);                                                           \
    }                                                                                              \
    static void wrap_##name(const char *format, ...) {                                             \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        wrap_v##name(format, arguments);                                                           \
        va_end(arguments);                                                                         \
    }

#define WRAP_ERR(name, has_reason)                                                                 \
    static void wrap_v##name(int status, const char *format, va_list arguments) {                  \
        copy_warning(has_reason, format, arguments);                                               \
        real.v##name(status, format, arguments);                                                   \
    }                                                                                              \
    static void wrap_##name(int status, const char *format, ...) {                                 \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        wrap_v##name(status, format, arguments);                                                   \
        va_end(arguments);                                                                         \
    }

WRAP_WARN(warn, true)
WRAP_WARN(warnx, false)
WRAP_ERR(err, true)
WRAP_ERR(errx, false)

/* `error` has no form that takes a va_list, so it is given the message as a format that prints
 * just that. A NUL in it becomes a conversion of the one argument. */
static void print_error(int reason, const struct text *message) {
    TEXT(format, 0);
    for (size_t at = 0; at < message->length; at++) {
        const char *byte = &message->bytes[at];
        if (*byte == '%') text_add(&format, "%%", 2);
        else if (*byte == '\0') text_add(&format, "%1$c", 4);
        else text_add(&format, byte, 1);
    }
    errno = message->error;
    if (format.is_cut) real.error(0, reason, "%s", message->bytes);
    else real.error(0, reason, format.bytes, 0);
}

static void copy_error(int reason, const struct text *message) {
    CALL(stderr);
    if (!call.stream) return;
    TEXT(text, reason);
    /* The program's own function has printed its prefix, and that has been copied. */
    if (!error_print_progname) text_format(&text, "%s: ", program_invocation_name);
    text_add(&text, message->bytes, message->length);
    text_format(&text, reason ? ": %m\n" : "\n");
    copy_text(&call, &text);
    errno = call.error;
}

static void wrap_error(int status, int reason, const char *format, ...) {
    TEXT(message, errno);
    va_list arguments;
    va_start(arguments, format);
    if (format) text_vformat(&message, format, arguments);
    va_end(arguments);
    print_error(reason, &message);
    copy_error(reason, &message);
    if (status) {
        /* The real function cannot be cancelled on its way out either. */
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
        exit(status);
    }
}

static void copy_assertion(const char *test, const char *file, unsigned line,
                           const char *function) {
    CALL(stderr);
    const char *program = program_invocation_short_name;
    copy_format(&call, "%s%s%s:%u: %s%sAssertion `%s' failed.\n", program, *program ? ": " : "",
                file, line, function ? function : "", function ? ": " : "", test);
}

static void wrap___assert_fail(const char *test, const char *file, unsigned line,
                               const char *function) {
    copy_assertion(test, file, line, function);
    real.__assert_fail(test, file, line, function);
}

/* Of two with the same name, the first that fits is used. */
struct wrapper {
    const char *name;
    void (*address)(void);
    /* The function that it calls, and where it keeps that. */
    const char *callee_name;
    void *callee;
    /* Another's function of this name may print something else, or take other arguments. */
    bool is_glibc_only;
};

#define WRAPPER(name, function, callee, is_glibc_only)                                             \
    {name, (void (*)(void))function, #callee, &real.callee, is_glibc_only}
#define WRITER(name, callee) WRAPPER(#name, wrap_##name, callee, false)
#define MESSAGE(name, callee) WRAPPER(#name, wrap_##name, callee, true)

static const struct wrapper wrappers[] = {
    WRITER(printf, vprintf),
    WRITER(vprintf, vprintf),
    WRITER(fprintf, vfprintf),
    WRITER(vfprintf, vfprintf),
    WRITER(__printf_chk, __vprintf_chk),
    WRITER(__vprintf_chk, __vprintf_chk),
    WRITER(__fprintf_chk, __vfprintf_chk),
    WRAPPER("__fprintf_chk", wrap_sanitized_fprintf_chk, vfprintf, false),
    WRITER(__vfprintf_chk, __vfprintf_chk),
    WRITER(puts, puts),
    WRITER(fputs, fputs),
    WRITER(fputs_unlocked, fputs_unlocked),
    WRITER(fwrite, fwrite),
    WRITER(fwrite_unlocked, fwrite_unlocked),
    WRITER(fputc, fputc),
    WRITER(fputc_unlocked, fputc_unlocked),
    WRITER(putc, putc),
    WRITER(putc_unlocked, putc_unlocked),
    WRITER(_IO_putc, _IO_putc),
    WRITER(putchar, putchar),
    WRITER(putchar_unlocked, putchar_unlocked),
    MESSAGE(perror, perror),
    MESSAGE(warn, vwarn),
    MESSAGE(vwarn, vwarn),
    MESSAGE(warnx, vwarnx),
    MESSAGE(vwarnx, vwarnx),
    MESSAGE(err, verr),
    MESSAGE(verr, verr),
    MESSAGE(errx, verrx),
    MESSAGE(verrx, verrx),
    MESSAGE(error, error),
    MESSAGE(__assert_fail, __assert_fail),
};

/* The name does not begin with synapsys_, since the static library keeps all such names global. */
__attribute__((visibility("hidden"))) const struct wrapper *
libsynapsys_wrappers(wants_copy_fn *wants, copy_fn *copy, size_t *count) {
    wants_copy = wants;
    copy_to_run = copy;
    *count = sizeof wrappers / sizeof *wrappers;
    return wrappers;
}
