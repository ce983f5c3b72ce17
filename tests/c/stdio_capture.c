/* What happens around captured output. tests/test_stdio_capture.py checks what is printed. */
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <err.h>
#include <errno.h>
#include <error.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <wchar.h>

#include "check.h"

static synapsys_run *run;
static atomic_bool is_done;

/* Two cases print in a signal handler on purpose, as existing programs do. */
const char *__tsan_default_options(void) { return "report_signal_unsafe=0"; }

static void capture(void) {
    OK(synapsys_capture_stdio());
    run = synapsys_run_rehearse("job");
    OK(synapsys_run_set_current(run));
}

static bool got(synapsys_run *from, const char *expected) {
    static _Thread_local char text[1 << 14];
    CHECK(synapsys_run_rehearsal_output(from, text, sizeof text) >= 0);
    if (strcmp(text, expected)) dprintf(2, "the run got:\n%s", text);
    return !strcmp(text, expected);
}

static pthread_t spawn(void *(*work)(void *), void *argument) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, work, argument));
    return thread;
}

static void join(pthread_t thread) { CHECK(!pthread_join(thread, NULL)); }

/* Makes stdout an unbuffered pipe, and returns its other end. */
static int pipe_stdout(void) {
    int ends[2];
    CHECK(!pipe(ends) && dup2(ends[1], 1) == 1 && !close(ends[1]));
    setvbuf(stdout, NULL, _IONBF, 0);
    return ends[0];
}

enum { THREADS = 12, LINES = 200 };

static void *print_lines(void *number) {
    long thread = (long)number;
    char expected[LINES * 32] = "", *end = expected;
    synapsys_run *own = thread % 3 ? synapsys_run_rehearse("job") : NULL;
    OK(synapsys_capture_stdio());
    OK(synapsys_run_set_current(own));
    for (int line = 0; line < LINES; line++) {
        printf("thread %ld line %d\n", thread, line);
        end += sprintf(end, "thread %ld line %d\n", thread, line);
    }
    CHECK(!own || got(own, expected));
    synapsys_run_free(own);
    return NULL;
}

CASE(each_run_gets_its_own_threads_lines) {
    pthread_t threads[THREADS];
    run = synapsys_run_rehearse("idle");
    OK(synapsys_run_set_current(run));
    for (long i = 0; i < THREADS; i++) threads[i] = spawn(print_lines, (void *)i);
    for (long i = 0; i < THREADS; i++) join(threads[i]);
    CHECK(got(run, ""));
}

CASE(a_pause_and_the_end_of_the_run_stop_the_copy) {
    capture();
    synapsys_capture_set_paused(true);
    puts("paused");
    synapsys_capture_set_paused(false);
    puts("copied");
    OK(synapsys_run_complete(run));
    puts("ended");
    CHECK(got(run, "copied\n"));
    synapsys_run_free(run);
    run = NULL;
    puts("freed");
}

CASE(fflush_is_prompt_and_nothing_else_flushes) {
    int ends[2];
    char text[16] = "";
    CHECK(!pipe(ends) && dup2(ends[1], 1) == 1);
    capture();
    puts("waits");
    CHECK(got(run, "waits\n") && !is_readable(ends[0], 0));
    fflush(stdout);
    CHECK(read(ends[0], text, sizeof text) == 6 && !strcmp(text, "waits\n"));
}

CASE(a_reopened_stream_is_still_copied) {
    char text[16] = "";
    capture();
    CHECK(freopen("log", "w+", stdout) == stdout);
    puts("to the file");
    rewind(stdout);
    CHECK(fgets(text, sizeof text, stdout) && !strcmp(text, "to the file\n"));
    CHECK(got(run, "to the file\n"));
}

CASE(wide_output_is_printed_and_not_copied) {
    capture();
    CHECK(wprintf(L"wide\n") == 5 && got(run, ""));
}

CASE(a_forked_child_only_prints) {
    int status;
    capture();
    puts("before");
    fflush(stdout);
    if (!fork()) {
        OK(synapsys_capture_stdio());
        puts("child");
        _exit(fflush(stdout));
    }
    CHECK(wait(&status) > 0 && status == 0);
    puts("after");
    CHECK(got(run, "before\nafter\n"));
}

CASE(a_closed_pipe_fails_the_call_and_not_the_copy) {
    signal(SIGPIPE, SIG_IGN);
    close(pipe_stdout());
    capture();
    CHECK(printf("line %d\n", 1) < 0 && errno == EPIPE && ferror(stdout));
    CHECK(puts("line 2") == EOF && errno == EPIPE);
    CHECK(got(run, "line 1\nline 2\n"));
}

CASE(a_closed_pipe_still_raises_sigpipe) {
    signal(SIGPIPE, SIG_DFL);
    close(pipe_stdout());
    capture();
    puts("fatal");
}

static void say_cancelled(void *unused) {
    (void)unused;
    fputs("cancelled\n", stderr);
}

static void *block_in_printf(void *unused) {
    OK(synapsys_run_set_current(run));
    pthread_cleanup_push(say_cancelled, NULL);
    printf("%01000000d", 1);
    pthread_cleanup_pop(0);
    return unused;
}

CASE(a_thread_can_be_cancelled_in_printf) {
    int reader = pipe_stdout();
    capture();
    pthread_t thread = spawn(block_in_printf, NULL);
    CHECK(is_readable(reader, PATIENCE_MS) && !pthread_cancel(thread));
    join(thread);
    CHECK(got(run, "cancelled\n"));
}

static sigjmp_buf before_printf;

static void jump_back(int number) { siglongjmp(before_printf, number); }

CASE(a_signal_handler_may_jump_out_of_printf) {
    signal(SIGPIPE, jump_back);
    close(pipe_stdout());
    capture();
    if (!sigsetjmp(before_printf, true)) printf("line %d\n", 1);
    fputs("jumped\n", stderr);
    CHECK(got(run, "jumped\n"));
}

static atomic_int signals;
static atomic_bool may_interrupt;

static void print_in_handler(int number) {
    if (may_interrupt) fprintf(stderr, "signal %d\n", number);
    signals++;
}

static void *send_signals(void *thread) {
    while (!is_done) {
        pthread_kill(*(pthread_t *)thread, SIGUSR1);
        usleep(20);
    }
    return NULL;
}

CASE(a_signal_handler_may_print_during_a_write) {
    pthread_t self = pthread_self();
    CHECK(freopen("/dev/null", "w", stdout) && freopen("/dev/null", "w", stderr));
    capture();
    signal(SIGUSR1, print_in_handler);
    fprintf(stderr, "signal %d\n", 0);
    puts("The buffer exists from here on.");
    pthread_t sender = spawn(send_signals, &self);
    may_interrupt = true;
    while (signals < 1000) {
        puts("printed");
        OK(synapsys_run_write(run, SYNAPSYS_STDOUT, "written\n", 8));
        OK(synapsys_run_set_current(run));
    }
    may_interrupt = false;
    is_done = true;
    join(sender);
}

static void *load_plugin(int mode) {
    void *plugin = dlopen(getenv("PLUGIN"), mode);
    CHECK(plugin);
    return plugin;
}

static void print_in(void *plugin, int number) {
    (__extension__(void (*)(int)) dlsym(plugin, "plugin_print"))(number);
}

CASE(a_library_that_is_loaded_later_is_covered) {
    capture();
    for (int number = 0; number < 4; number++) {
        void *plugin = load_plugin(number < 2 ? RTLD_LAZY : RTLD_NOW);
        OK(number % 2 ? synapsys_capture_stdio() : synapsys_run_set_current(run));
        print_in(plugin, number);
        CHECK(!dlclose(plugin) && !dlopen(getenv("PLUGIN"), RTLD_LAZY | RTLD_NOLOAD));
    }
    CHECK(got(run, "plugin 0\nplugin 1\nplugin 2\nplugin 3\n"));
}

static void *load_and_unload(void *unused) {
    for (int number = 0; number < 500; number++) {
        void *plugin = load_plugin(number % 2 ? RTLD_LAZY : RTLD_NOW);
        print_in(plugin, number);
        CHECK(!dlclose(plugin));
    }
    is_done = true;
    return unused;
}

CASE(libraries_may_come_and_go_meanwhile) {
    capture();
    pthread_t loader = spawn(load_and_unload, NULL);
    while (!is_done) OK(synapsys_run_set_current(run));
    join(loader);
}

static void *keep_setting_current(void *unused) {
    while (!is_done) OK(synapsys_run_set_current(run));
    return unused;
}

CASE(a_child_never_inherits_the_loaders_lock) {
    capture();
    pthread_t other = spawn(keep_setting_current, NULL);
    for (int status, round = 0; round < 50; round++) {
        if (!fork()) {
            alarm(PATIENCE_MS / 2000);
            _exit(synapsys_capture_stdio());
        }
        CHECK(wait(&status) > 0 && status == 0);
    }
    is_done = true;
    join(other);
}

static int writable_bytes_of_files(void) {
    char line[4096];
    int count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (unsigned long from, to; fgets(line, sizeof line, maps);) {
        CHECK(sscanf(line, "%lx-%lx", &from, &to) == 2);
        if (strstr(line, " rw") && strchr(line, '/')) count += (int)(to - from);
    }
    fclose(maps);
    return count;
}

CASE(what_was_read_only_stays_so) {
    void *plugin = load_plugin(RTLD_NOW);
    int before = writable_bytes_of_files();
    capture();
    print_in(plugin, 1);
    CHECK(got(run, "plugin 1\n") && writable_bytes_of_files() == before);
}

CASE(fortify_still_refuses_a_writable_format) {
    int __printf_chk(int flag, const char *format, ...);
    char format[] = "%n";
    int count;
    capture();
    __printf_chk(1, format, &count);
}

/* The cases that end the program print what the run got, as the last thing that they do. */
static void print_the_runs_output(void) {
    char text[1024];
    synapsys_run_rehearsal_output(run, text, sizeof text);
    dprintf(1, "%s", text);
}

static void on_abort(int number) {
    print_the_runs_output();
    _exit(number);
}

CASE(assert_is_copied) {
    capture();
    signal(SIGABRT, on_abort);
    assert(run == NULL);
}

CASE(err_is_copied) {
    capture();
    atexit(print_the_runs_output);
    errno = ENOENT;
    err(SIGABRT, "cannot open %s", "it");
}

CASE(errx_is_copied) {
    capture();
    atexit(print_the_runs_output);
    errx(SIGABRT, "cannot open %s", "it");
}

CASE(error_is_copied) {
    capture();
    atexit(print_the_runs_output);
    error(SIGABRT, ENOENT, "cannot open %s", "it");
}

static int print_until_stopped(synapsys_run *own, void *unused) {
    printf("to %s\n", "stdout");
    fprintf(stderr, "to %s\n", "stderr");
    return until_stopped(own, unused);
}

CASE(a_body_prints_to_core) {
    OK(synapsys_capture_stdio());
    synapsys_worker *worker = started_with("job", print_until_stopped, NULL);
    puts("from no run");
    getchar();
    synapsys_worker_free(worker);
}

static void *print_a_whole_line(void *unused) {
    synapsys_run_printf(run, "another thread's\n");
    return unused;
}

CASE(a_line_that_mixes_the_two_printfs_stays_whole) {
    capture();
    pipe_stdout();
    synapsys_run_printf(run, "one ");
    join(spawn(print_a_whole_line, NULL));
    printf("line\n");
    CHECK(got(run, "another thread's\none line\n"));
}
