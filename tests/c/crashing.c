/* A worker whose job "crasher" crashes in the way that the argument names, once a line comes on
 * stdin. Its handler reports that, prints the result, and lets the signal end the program. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "synapsys.h"

enum { THREADS = 8 };

static synapsys_worker *worker;
static int32_t timeout_ms;
static int *volatile nowhere;
static atomic_int handlers_expected = 1, handlers_done;
static pthread_barrier_t barrier;

#ifdef LOCKED_MALLOC
/* After the crash, every allocation on every thread waits for ever. */
static atomic_bool is_malloc_locked;
void *__libc_malloc(size_t size);
void *malloc(size_t size) {
    while (is_malloc_locked) pause();
    return __libc_malloc(size);
}
#endif

static void on_crash(int number) {
    /* Handlers do print. A line this long needs memory if it is copied to the run. */
    fprintf(stderr, "%04000d\n", number);
    errno = EDOM;
    synapsys_result result =
        synapsys_worker_report_crash(worker, number == SIGABRT ? "SIGABRT" : "SIGSEGV", timeout_ms);
    char line[] = "result +0\n";
    line[7] = errno != EDOM ? '?' : result < 0 ? '-' : '+';
    line[8] += abs(result);
    if (write(STDOUT_FILENO, line, strlen(line)) < 0) _exit(3);
    if (++handlers_done < handlers_expected)
        for (;;) pause();
    signal(number, SIG_DFL);
    raise(number);
}

static int recurse(int depth) {
    volatile char frame[256] = {1};
    return depth < 0 ? 0 : recurse(depth + 1) + frame[depth % 256];
}

static void *crash_together(void *unused) {
    pthread_barrier_wait(&barrier);
    *nowhere = 1;
    return unused;
}

static void crash(synapsys_run *run, const char *way) {
    if (!strcmp(way, "overflow")) recurse(0);
    if (!strcmp(way, "abort")) abort();
    if (!strcmp(way, "threads")) {
        pthread_t thread;
        handlers_expected = THREADS;
        pthread_barrier_init(&barrier, NULL, THREADS);
        for (int i = 1; i < THREADS; i++) pthread_create(&thread, NULL, crash_together, NULL);
        crash_together(NULL);
    }
    if (!strcmp(way, "in_free")) {
        /* These are too large for a thread's cache, so glibc aborts while it holds its arena's
         * lock. */
        void *volatile twice = malloc(4096), *volatile next = malloc(4096);
        free(twice);
        free(twice);
        free(next);
    }
    if (!strcmp(way, "in_write")) {
        char *page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        synapsys_run_write(run, SYNAPSYS_STDOUT, page, 100);
    }
    if (!strcmp(way, "backlog"))
        for (int i = 0; i < 50000; i++) synapsys_run_write(run, SYNAPSYS_STDOUT, "more\n", 5);
#ifdef LOCKED_MALLOC
    is_malloc_locked = true;
#endif
    *nowhere = 1;
}

static int crasher(synapsys_run *run, void *way) {
    char line;
    sigset_t all, before;
    /* A thread that merely blocks signals is not taken for one in a handler. */
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    fputs("first words\n", stderr);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (read(STDIN_FILENO, &line, 1) != 1) return 1;
    synapsys_run_write(run, SYNAPSYS_STDOUT, "last words\nunfinished", 21);
    crash(run, way);
    return 0;
}

static int bystander(synapsys_run *run, void *unused) {
    (void)unused;
    synapsys_run_write(run, SYNAPSYS_STDOUT, "waiting\n", 8);
    for (;;) pause();
    return 0;
}

int main(int argc, char **argv) {
    struct sigaction action = {.sa_handler = on_crash, .sa_flags = SA_ONSTACK};
    if (argc != 3) return 2;
    timeout_ms = atoi(argv[2]);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    worker = synapsys_worker_new();
    if (synapsys_capture_stdio() ||
        synapsys_worker_report_crash(worker, "too soon", SYNAPSYS_FOREVER) != SYNAPSYS_CLOSED ||
        synapsys_worker_register(worker, "crasher", SYNAPSYS_PROGRESSIVE, crasher, argv[1], NULL) ||
        synapsys_worker_register(worker, "bystander", SYNAPSYS_ENDLESS, bystander, NULL, NULL) ||
        synapsys_worker_register(worker, "unused", SYNAPSYS_ENDLESS, bystander, NULL, NULL) ||
        synapsys_worker_start(worker, NULL))
        return 2;
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGABRT, &action, NULL);
    synapsys_worker_wait(worker, SYNAPSYS_FOREVER);
    return 1;
}
