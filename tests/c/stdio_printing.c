/* Prints in every way that is captured, with the results and errno among its output.
 * usage: stdio_printing plain|idle|captured none|line|full before|after
 * The last two say how stdout is buffered, and when that is set. The run's transcript goes to the
 * file transcript.json. */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <error.h>
#include <string.h>
#include <synapsys.h>
#include <unistd.h>
#include <wchar.h>

int _IO_putc(int character, FILE *file);

static synapsys_run *run;
static int (*volatile printf_from_data)(const char *, ...) = printf;

#define SHOW(call)                                                                                 \
    do {                                                                                           \
        errno = ENOENT;                                                                            \
        long result = (long)(call);                                                                \
        printf("= %ld %d\n", result, errno);                                                       \
    } while (0)

/* Through a pointer, since the compiler would inline some of these, or call another function. */
#define CALL(function, ...)                                                                        \
    do {                                                                                           \
        __typeof__(&function) volatile pointer = function;                                         \
        SHOW(pointer(__VA_ARGS__));                                                                \
    } while (0)

static void print_with_lists(const char *format, ...) {
    va_list arguments;
#define WITH_LIST(statement)                                                                       \
    va_start(arguments, format);                                                                   \
    statement;                                                                                     \
    va_end(arguments)
    WITH_LIST(SHOW(vprintf(format, arguments)));
    WITH_LIST(SHOW(vfprintf(stdout, format, arguments)));
    WITH_LIST(SHOW(vfprintf(stderr, format, arguments)));
    WITH_LIST(SHOW((vwarn(format, arguments), 0)));
    WITH_LIST(SHOW((vwarnx(format, arguments), 0)));
}

static void print_to(FILE *file) {
    SHOW(fprintf(file, "fprintf %d\n", 1));
    CALL(fputs, "fputs\n", file);
    CALL(fputs_unlocked, "fputs_unlocked\n", file);
    CALL(fwrite, "fwrite \nnot this", 4, 2, file);
    CALL(fwrite_unlocked, "fwrite_unlocked\n", 1, 16, file);
    CALL(fwrite, "", 0, 5, file);
    CALL(fputc, 'a', file);
    CALL(fputc_unlocked, 'b', file);
    CALL(putc, 'c' + 256, file);
    CALL(putc_unlocked, 'd', file);
    CALL(_IO_putc, '\n', file);
}

static void print_own_name(void) { fprintf(stderr, "own %s: ", "name"); }

static void print_messages(void) {
    SHOW((perror("perror"), 0));
    SHOW((perror(""), 0));
    SHOW((perror(NULL), 0));
    SHOW((warn("warn %d", 1), 0));
    SHOW((warn(NULL), 0));
    SHOW((warnx("warnx %m"), 0));
    SHOW((error(0, 0, "error 100%% %m"), error_message_count));
    SHOW((error(0, EPERM, "error %600d", 2), error_message_count));
    error_print_progname = print_own_name;
    SHOW((error(0, EPERM, "error"), error_message_count));
    error_print_progname = NULL;
}

static void print_everything(void) {
    int count = 0;
    SHOW(printf("%s %d %.2f %Lg %d %d %d %d %d %m%n\n", "printf", 1, 2., 3.L, 4, 5, 6, 7, 8,
                &count));
    SHOW(count);
    SHOW(printf("%2$s %1$s\n", "second", "first"));
    SHOW(printf("before what cannot be converted %ls\n", (wchar_t[]){0x20ac, 0}));
    for (int width = 509; width < 514; width++) SHOW(printf("%0*d\n", width, 7));
    SHOW(printf("%010000d %m\n", 7));
    SHOW(printf_from_data("from %s\n", "data"));
    CALL(printf, "from %s\n", "a pointer");
    CALL(puts, "puts");
    CALL(putchar, 'x');
    CALL(putchar_unlocked, 'y');
    print_to(stdout);
    /* These show when the buffer is flushed. */
    SHOW(write(1, "unseen 1\n", 9));
    SHOW(fflush(stdout));
    SHOW(write(1, "unseen 2\n", 9));
    print_to(stderr);
    print_with_lists("list %d %s\n", 1, "two");
    print_messages();
    FILE *other = fdopen(dup(1), "w");
    SHOW(fprintf(other, "unseen %d\n", 3));
    SHOW(fclose(other));
    SHOW(fileno(stdout) * 10 + fileno(stderr));
    error(0, 0, "a NUL %c in the middle", 0);
}

static void set_buffering(const char *how) {
    static char buffer[256];
    if (how[0] == 'n') setvbuf(stdout, NULL, _IONBF, 0);
    else setvbuf(stdout, buffer, how[0] == 'l' ? _IOLBF : _IOFBF, sizeof buffer);
}

static void save_transcript(void) {
    static char json[1 << 16];
    /* The thread has given up its current run by now. */
    printf("unseen at %s\n", "exit");
    synapsys_run_transcript(run, json, sizeof json);
    FILE *file = fopen("transcript.json", "w");
    fputs(json, file);
    fclose(file);
}

int main(int argc, char **argv) {
    if (argc != 4) return 1;
    run = synapsys_run_rehearse("job");
    if (!strcmp(argv[3], "before")) set_buffering(argv[2]);
    /* One import is bound by now, and one line waits in the buffer. */
    printf("unseen %d\n", 0);
    if (strcmp(argv[1], "plain") && synapsys_capture_stdio()) return 2;
    if (strcmp(argv[1], "idle")) synapsys_run_set_current(run);
    if (!strcmp(argv[3], "after")) set_buffering(argv[2]);
    print_everything();
    printf("the %s\n", "end");
    atexit(save_transcript);
    exit(7);
}
