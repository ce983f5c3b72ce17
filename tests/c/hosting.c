/* Signals, child programs, stacks and descriptors: what a host may rely on. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "check.h"

static synapsys_worker *worker;
static atomic_int done, alarms;

static sigset_t only(int number) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    return set;
}

CASE(no_disposition_or_mask_changes) {
    struct sigaction before[NSIG], after;
    sigset_t mask;
    for (int number = 1; number < 32; number++) sigaction(number, NULL, &before[number]);
    worker = started_with("once", until_stopped, NULL);
    UNTIL(IS(worker, "running"));
    pthread_sigmask(SIG_SETMASK, NULL, &mask);
    for (int number = 1; number < 32; number++) {
        sigaction(number, NULL, &after);
        CHECK(after.sa_handler == before[number].sa_handler && !sigismember(&mask, number));
    }
    synapsys_worker_free(worker);
}

CASE(library_threads_take_no_signal) {
    /* Blocked only after the threads exist: if one of them took a signal, it would be fatal. */
    synapsys_run *run = accepted(worker = started_with("once", NULL, NULL));
    int pipe_fd = synapsys_run_open_output(run, SYNAPSYS_STDOUT), number;
    sigset_t term = only(SIGTERM), user = only(SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &term, NULL);
    pthread_sigmask(SIG_BLOCK, &user, NULL);
    kill(getpid(), SIGTERM);
    kill(getpid(), SIGUSR1);
    CHECK(!sigwait(&term, &number) && is_readable(signalfd(-1, &user, 0), PATIENCE_MS));
    close(pipe_fd);
    synapsys_run_free(run);
    synapsys_worker_free(worker);
}

static void note_the_mask(void *result) {
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, NULL, &mask);
    *(atomic_int *)result = sigismember(&mask, SIGUSR1) && !sigismember(&mask, SIGTERM);
}

static int check_masks(synapsys_run *run, void *unused) {
    atomic_int in_body, in_hook = 0;
    note_the_mask(&in_body);
    OK(synapsys_run_on_stop(run, note_the_mask, &in_hook));
    OK(synapsys_run_request_stop(run));
    OK(synapsys_run_on_stop(run, NULL, unused));
    CHECK(in_body && in_hook);
    done = 1;
    return 0;
}

CASE(bodies_and_hooks_have_the_mask_of_the_thread_that_started) {
    sigset_t user = only(SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &user, NULL);
    worker = started_with("once", check_masks, NULL);
    UNTIL(done);
    synapsys_worker_free(worker);
}

static void on_alarm(int number) {
    if (number == SIGALRM && ++alarms == 50) synapsys_worker_request_shutdown(worker);
}

CASE(waits_go_on_through_signals_until_a_handler_asks_for_the_shutdown) {
    synapsys_run *run = accepted(worker = started_with("once", NULL, NULL));
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    CHECK(synapsys_run_wait_stop(run, PATIENCE_MS) && alarms >= 50);
    signal(SIGALRM, SIG_IGN);
    synapsys_run_free(run);
    synapsys_worker_free(worker);
}

static int run_a_program(synapsys_run *run, void *unused) {
    char *listing[] = {"ls", "/proc/self/fd", NULL};
    char *mask[] = {"grep", "SigBlk", "/proc/self/status", NULL};
    pid_t child;
    int pipe_fd = synapsys_run_open_output(run, SYNAPSYS_STDOUT);
    CHECK(!unused && pipe_fd >= 0 && synapsys_run_stop_fd(run) >= 0);
    CHECK(!posix_spawnp(&child, "ls", NULL, NULL, listing, environ) && wait(NULL) == child);
    CHECK(!posix_spawnp(&child, "grep", NULL, NULL, mask, environ) && wait(NULL) == child);
    done = 1;
    return close(pipe_fd);
}

/* test_host.py reads what the programs printed. */
CASE(a_child_program_inherits_nothing) {
    worker = new_with("once", run_a_program, NULL);
    CHECK(synapsys_worker_event_fd(worker) >= 0);
    OK(synapsys_worker_start(worker, NULL));
    UNTIL(done);
    synapsys_worker_free(worker);
}

static void *measure_the_stack(void *size) {
    pthread_attr_t attributes;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstacksize(&attributes, size);
    pthread_attr_destroy(&attributes);
    return NULL;
}

static int use_most_of_the_stack(synapsys_run *run, void *ordinary) {
    volatile char frame[*(size_t *)ordinary / 8 * 7];
    for (size_t at = sizeof frame; at; at -= 1) frame[at - 1] = 0;
    done = run != NULL;
    return frame[0];
}

CASE(a_body_has_the_stack_of_an_ordinary_thread) {
    size_t size;
    pthread_t ordinary;
    CHECK(!pthread_create(&ordinary, NULL, measure_the_stack, &size));
    pthread_join(ordinary, NULL);
    worker = started_with("once", use_most_of_the_stack, &size);
    UNTIL(done);
    synapsys_worker_free(worker);
}

static void allow_descriptors_below(int number) {
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = (rlim_t)number;
    CHECK(!setrlimit(RLIMIT_NOFILE, &limit));
}

CASE(running_out_of_descriptors_is_an_error) {
    synapsys_error error;
    synapsys_result result;
    int limit = 3;
    worker = new_with("once", NULL, NULL);
    while (allow_descriptors_below(limit++), (result = synapsys_worker_start(worker, &error)))
        CHECK(result == SYNAPSYS_ERR_SYSTEM && strstr(error.message, strerror(EMFILE)));
    UNTIL(status_has(worker, strerror(EMFILE)));
    allow_descriptors_below(limit);
    synapsys_run *run = accepted(worker);
    CHECK(synapsys_run_stop_fd(run) == SYNAPSYS_ERR_SYSTEM);
    CHECK(synapsys_run_open_output(run, SYNAPSYS_STDOUT) == SYNAPSYS_ERR_SYSTEM);
    CHECK(synapsys_worker_event_fd(worker) == SYNAPSYS_ERR_SYSTEM);
    allow_descriptors_below(64);
    CHECK(synapsys_run_stop_fd(run) >= 0);
    synapsys_run_free(run);
    synapsys_worker_free(worker);
}
