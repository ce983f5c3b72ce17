/* Plain variables that only the library orders. The atomics here are relaxed, so they order
 * nothing. */
#include <pthread.h>
#include <stdatomic.h>

#include "../c/check.h"

#define RAISE(flag) atomic_store_explicit(&flag, 1, memory_order_relaxed)
#define AWAIT(flag) UNTIL(atomic_load_explicit(&flag, memory_order_relaxed))

static synapsys_worker *worker;
static synapsys_run *shared_run;
static atomic_int begun, done, handled;
/* Each has a word to itself, since the sanitizer remembers few accesses to one. */
static long value, other_value;

static pthread_t spawn(void *(*work)(void *)) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, work, NULL));
    return thread;
}

static int count(synapsys_run *run, void *unused) {
    (void)run, (void)unused;
    value++;
    RAISE(done);
    return 0;
}

static void count_in_hook(void *unused) { count(NULL, unused); }

CASE(from_register_to_the_body_to_the_shutdown) {
    worker = synapsys_worker_new();
    OK(synapsys_worker_start(worker, NULL));
    value = 1;
    OK(synapsys_worker_register(worker, "once", SYNAPSYS_PROGRESSIVE, count, NULL, NULL));
    AWAIT(done);
    OK(synapsys_worker_shutdown(worker, PATIENCE_MS));
    CHECK(value == 2);
    synapsys_worker_free(worker);
}

CASE(from_the_body_to_the_free) {
    worker = started_with("once", count, NULL);
    AWAIT(done);
    synapsys_worker_free(worker);
    CHECK(value == 1);
}

CASE(from_the_body_to_the_status) {
    worker = started_with("once", count, NULL);
    AWAIT(done);
    UNTIL(IS(worker, "idle"));
    CHECK(value == 1);
    synapsys_worker_free(worker);
}

static int count_to_three(synapsys_run *run, void *unused) {
    (void)run, (void)unused;
    if (++value == 3) RAISE(done);
    return 0;
}

CASE(from_one_run_to_the_next) {
    worker = started_with("again", count_to_three, NULL);
    AWAIT(done);
    synapsys_worker_free(worker);
}

static int outlast_the_worker(synapsys_run *run, void *unused) {
    (void)run, (void)unused;
    RAISE(begun);
    AWAIT(handled);
    return 0;
}

CASE(from_the_free_to_the_release_hook) {
    worker = started_with("once", outlast_the_worker, NULL);
    OK(synapsys_worker_on_release(worker, count_in_hook, NULL));
    AWAIT(begun);
    CHECK(synapsys_worker_shutdown(worker, 0) == SYNAPSYS_TIMEOUT);
    value = 1;
    synapsys_worker_free(worker);
    RAISE(handled);
    AWAIT(done);
}

CASE(from_the_body_to_destroy_and_the_release_hook) {
    worker = synapsys_worker_new();
    OK(synapsys_worker_on_release(worker, count_in_hook, NULL));
    OK(synapsys_worker_register_owned(worker, "once", SYNAPSYS_ENDLESS, count, NULL, count_in_hook,
                                      NULL));
    OK(synapsys_worker_start(worker, NULL));
    AWAIT(done);
    synapsys_worker_free(worker);
    CHECK(value == 3);
}

static int use_a_hook(synapsys_run *run, void *unused) {
    value = 1;
    OK(synapsys_run_on_stop(run, count_in_hook, unused));
    RAISE(begun);
    AWAIT(done);
    OK(synapsys_run_on_stop(run, NULL, NULL));
    CHECK(value == 2);
    return 0;
}

CASE(from_on_stop_to_the_hook_to_its_removal) {
    worker = started_with("again", use_a_hook, NULL);
    AWAIT(done);
    synapsys_worker_free(worker);
}

static int request_the_shutdown(synapsys_run *run, void *unused) {
    value = 1;
    synapsys_worker_request_shutdown(worker);
    AWAIT(done);
    return until_stopped(run, unused);
}

CASE(from_request_shutdown_to_the_wait) {
    worker = new_with("once", request_the_shutdown, NULL);
    OK(synapsys_worker_start(worker, NULL));
    OK(synapsys_worker_wait(worker, SYNAPSYS_FOREVER));
    CHECK(value == 1);
    RAISE(done);
    synapsys_worker_free(worker);
}

static void *request_the_stop(void *unused) {
    value = 1;
    OK(synapsys_run_request_stop(shared_run));
    return unused;
}

#define HEARS_OF_A_STOP(condition)                                                                 \
    shared_run = synapsys_run_rehearse("job");                                                     \
    pthread_t thread = spawn(request_the_stop);                                                    \
    UNTIL(condition);                                                                              \
    CHECK(value == 1);                                                                             \
    pthread_join(thread, NULL);                                                                    \
    synapsys_run_free(shared_run)

CASE(from_request_stop_to_should_stop) { HEARS_OF_A_STOP(synapsys_run_should_stop(shared_run)); }
CASE(from_request_stop_to_stop_requested) {
    HEARS_OF_A_STOP(synapsys_run_stop_requested(shared_run));
}
CASE(from_request_stop_to_stop_reason) { HEARS_OF_A_STOP(synapsys_run_stop_reason(shared_run)); }
CASE(from_request_stop_to_wait_stop) { HEARS_OF_A_STOP(synapsys_run_wait_stop(shared_run, 1)); }
CASE(from_request_stop_to_the_hosts_hook) {
    HEARS_OF_A_STOP(synapsys_run_begin_stop_hook(shared_run) &&
                    !synapsys_run_end_stop_hook(shared_run));
}

static void *complete_the_run(void *unused) {
    value = 1;
    OK(synapsys_run_complete(shared_run));
    return unused;
}

CASE(from_complete_to_the_finished_event) {
    synapsys_event event = {0};
    shared_run = accepted(worker = started_with("once", NULL, NULL));
    OK(synapsys_worker_begin_shutdown(worker, PATIENCE_MS));
    pthread_t thread = spawn(complete_the_run);
    while (event.kind != SYNAPSYS_EVENT_FINISHED)
        OK(synapsys_worker_next_event(worker, PATIENCE_MS, &event));
    CHECK(value == 1);
    pthread_join(thread, NULL);
    synapsys_run_free(shared_run);
    synapsys_worker_free(worker);
}

static void count_ours(int32_t level, const char *message, void *unused) {
    (void)level;
    if (strstr(message, "ours")) count(NULL, unused);
}

CASE(from_a_message_to_the_logger_to_the_free) {
    worker = synapsys_worker_new();
    OK(synapsys_worker_set_logger(worker, count_ours, NULL));
    OK(synapsys_worker_start(worker, NULL));
    value = 1;
    OK(synapsys_worker_log(worker, SYNAPSYS_LOG_ERROR, "ours"));
    AWAIT(done);
    synapsys_worker_free(worker);
    CHECK(value == 2);
}

static int print_and_wait(synapsys_run *run, void *unused) {
    value = 1;
    OK(synapsys_run_write(run, SYNAPSYS_STDOUT, "ready\n", 6));
    AWAIT(done);
    other_value = 1;
    return unused != NULL;
}

CASE(from_a_rehearsed_body_to_its_test) {
    synapsys_run *run = synapsys_run_rehearse_body("job", print_and_wait, NULL);
    OK(synapsys_run_wait_for_output(run, "ready", PATIENCE_MS));
    CHECK(value == 1);
    RAISE(done);
    OK(synapsys_run_wait_for_end(run, PATIENCE_MS));
    CHECK(other_value == 1);
    synapsys_run_free(run);
}

static void *write_and_leave_the_run_current(void *unused) {
    OK(synapsys_run_set_current(shared_run));
    synapsys_run_release(shared_run);
    for (int line = 0; line < 200; line++)
        synapsys_run_printf(shared_run, "%s %0*d\n", synapsys_run_name(shared_run), line, line);
    return unused;
}

CASE(threads_share_a_run_and_the_last_one_frees_it) {
    pthread_t threads[4];
    shared_run = synapsys_run_rehearse("job");
    for (int it = 0; it < 4; it++) {
        synapsys_run_retain(shared_run);
        threads[it] = spawn(write_and_leave_the_run_current);
    }
    synapsys_run_free(shared_run);
    for (int it = 0; it < 4; it++) pthread_join(threads[it], NULL);
}

static void work_as_jobs_do(synapsys_run *run) {
    CHECK(!synapsys_run_should_stop(run) && !synapsys_run_wait_stop(run, 1));
    OK(synapsys_run_write(run, SYNAPSYS_STDOUT, "line\n", 5));
}

static int race(synapsys_run *run, void *is_first) {
    if (is_first) {
        AWAIT(begun);
    } else {
        RAISE(begun);
        AWAIT(handled);
    }
    work_as_jobs_do(run);
    value++;
    work_as_jobs_do(run);
    if (is_first) RAISE(handled);
    else RAISE(done);
    return 0;
}

/* test_tsan.py expects a report. */
CASE(racing_bodies) {
    worker = new_with("once", race, &worker);
    OK(synapsys_worker_register(worker, "once more", SYNAPSYS_ENDLESS, race, NULL, NULL));
    OK(synapsys_worker_start(worker, NULL));
    AWAIT(done);
    synapsys_worker_free(worker);
}
