/* fork, before and after the start. */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "check.h"

static synapsys_worker *worker;
static synapsys_run *run;
static atomic_int done;
static int event_fd;

static void reap(pid_t child) {
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static void in_child(void (*work)(void)) {
    pid_t child = fork();
    if (!child) {
        alarm(PATIENCE_MS / 1000);
        work();
        _exit(0);
    }
    reap(child);
}

static void serve_one_run(void) {
    OK(synapsys_worker_set(worker, "worker-name", "child", NULL));
    OK(synapsys_worker_start(worker, NULL));
    synapsys_run_free(accepted(worker));
    synapsys_worker_free(worker);
}

static void use_a_new_worker(void) {
    worker = new_with("once", NULL, NULL);
    serve_one_run();
}

static void touch_the_parents_worker(void) {
    const int forked = SYNAPSYS_ERR_FORKED;
    synapsys_error error;
    synapsys_event event;
    synapsys_run *other;
    CHECK(synapsys_worker_start(worker, &error) == forked && strstr(error.message, "fork"));
    CHECK(synapsys_worker_set(worker, "host", "h", NULL) == forked);
    CHECK(synapsys_worker_register(worker, "b", SYNAPSYS_ENDLESS, NULL, NULL, NULL) == forked);
    CHECK(synapsys_worker_accept(worker, NULL, SYNAPSYS_FOREVER, &other) == forked);
    CHECK(synapsys_worker_next_event(worker, SYNAPSYS_FOREVER, &event) == forked);
    CHECK(synapsys_worker_event_fd(worker) == forked);
    CHECK(synapsys_worker_status(worker, NULL, 0) == forked);
    CHECK(synapsys_worker_wait(worker, SYNAPSYS_FOREVER) == forked);
    synapsys_worker_request_shutdown(worker);
    CHECK(synapsys_worker_shutdown(worker, SYNAPSYS_FOREVER) == forked);
    CHECK(!synapsys_run_should_stop(run) && !synapsys_run_wait_stop(run, SYNAPSYS_FOREVER));
    CHECK(synapsys_run_write(run, SYNAPSYS_STDOUT, "child\n", 6) == forked);
    CHECK(synapsys_run_request_stop(run) == forked && synapsys_run_complete(run) == forked);
    CHECK(synapsys_run_stop_fd(run) == forked && synapsys_run_on_stop(run, NULL, NULL) == forked);
    int descriptors = descriptor_count();
    synapsys_run_free(run);
    synapsys_worker_free(worker);
    CHECK(descriptor_count() == descriptors);
    use_a_new_worker();
}

CASE(a_started_worker_is_inert_in_the_child) {
    synapsys_event event;
    run = accepted(worker = started_with("once", NULL, NULL));
    int stop_fd = synapsys_run_stop_fd(run);
    event_fd = synapsys_worker_event_fd(worker);
    OK(synapsys_worker_next_event(worker, 0, &event));
    in_child(touch_the_parents_worker);
    CHECK(!is_readable(stop_fd, 0) && !is_readable(event_fd, 0) && IS(worker, "running"));
    synapsys_run_free(run);
    synapsys_worker_free(worker);
}

static void serve_by_the_inherited_descriptor(void) {
    OK(synapsys_worker_set(worker, "worker-name", "child", NULL));
    OK(synapsys_worker_start(worker, NULL));
    CHECK(synapsys_worker_event_fd(worker) == event_fd && is_readable(event_fd, PATIENCE_MS));
    CHECK(fcntl(event_fd, F_GETFD) == FD_CLOEXEC);
    synapsys_worker_free(worker);
}

static void serve_as_a_daemon(void) {
    int null = open("/dev/null", O_RDONLY);
    CHECK(dup2(null, event_fd) == event_fd && dup2(null, event_fd + 1) == event_fd + 1);
    serve_one_run();
    char byte;
    CHECK(read(event_fd, &byte, 1) == 0 && read(event_fd + 1, &byte, 1) == 0);
}

CASE(an_unstarted_worker_starts_in_each_child) {
    worker = new_with("once", NULL, NULL);
    event_fd = synapsys_worker_event_fd(worker);
    in_child(serve_by_the_inherited_descriptor);
    in_child(serve_as_a_daemon);
    CHECK(!is_readable(event_fd, 0) && synapsys_worker_wait(worker, 0) == SYNAPSYS_TIMEOUT);
    synapsys_worker_free(worker);
}

static int fork_and_return_twice(synapsys_run *borrowed, void *unused) {
    (void)borrowed, (void)unused;
    pid_t child = fork();
    if (child) reap(child), done = 1;
    return !child;
}

CASE(a_body_that_forks_returns_harmlessly_in_the_child) {
    worker = started_with("once", fork_and_return_twice, NULL);
    UNTIL(done && IS(worker, "idle"));
    synapsys_worker_free(worker);
}

static void *keep_the_locks_busy(void *busy) {
    while (!done) {
        synapsys_worker_status(busy, NULL, 0);
        synapsys_worker_set(busy, "host", "h", NULL);
        synapsys_run_write(run, SYNAPSYS_STDOUT, "\r", 1);
    }
    return NULL;
}

CASE(forking_while_other_threads_are_inside) {
    pthread_t threads[2];
    synapsys_worker *started = started_with("once", NULL, NULL);
    run = accepted(started);
    worker = new_with("once", NULL, NULL);
    CHECK(!pthread_create(&threads[0], NULL, keep_the_locks_busy, started));
    CHECK(!pthread_create(&threads[1], NULL, keep_the_locks_busy, worker));
    for (int i = 0; i < 50; i++) in_child(serve_one_run);
    synapsys_worker *unstarted = worker;
    worker = started;
    for (int i = 0; i < 50; i++) in_child(touch_the_parents_worker);
    done = 1;
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    synapsys_run_free(run);
    synapsys_worker_free(started);
    synapsys_worker_free(unstarted);
}

static void *keep_failing_to_start(void *unused) {
    while (!done) CHECK(synapsys_worker_start(worker, NULL) == SYNAPSYS_ERR_CONFIG);
    return unused;
}

static void find_it_whole_or_inert(void) {
    int64_t length = synapsys_worker_status(worker, NULL, 0);
    CHECK(length == SYNAPSYS_ERR_FORKED || status_has(worker, "\"phase\":\"new\""));
}

CASE(forking_while_an_unstarted_worker_begins_to_start) {
    pthread_t threads[2];
    worker = new_with("once", NULL, NULL);
    OK(synapsys_worker_set(worker, "core-token-file", "/nonexistent", NULL));
    CHECK(!pthread_create(&threads[0], NULL, keep_failing_to_start, NULL));
    CHECK(!pthread_create(&threads[1], NULL, keep_the_locks_busy, worker));
    for (int i = 0; i < 300; i++) in_child(find_it_whole_or_inert);
    done = 1;
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    synapsys_worker_free(worker);
}
