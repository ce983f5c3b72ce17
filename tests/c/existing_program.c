/* What a program with pools, health checks and unit tests calls. */
#include <pthread.h>

#include "check.h"

static synapsys_run *_Atomic handed_over;

static int hand_over(synapsys_run *run, void *unused) {
    (void)unused;
    CHECK(synapsys_run_current() == run);
    handed_over = synapsys_run_retain(run);
    return 0;
}

static int output_is(synapsys_run *run, const char *expected) {
    char text[256];
    CHECK(synapsys_run_rehearsal_output(run, text, sizeof text) == (int64_t)strlen(text));
    return !strcmp(text, expected);
}

CASE(a_current_run_outlasts_its_owner) {
    synapsys_run *run = synapsys_run_rehearse("task");
    CHECK(synapsys_run_current() == NULL);
    OK(synapsys_run_set_current(run));
    OK(synapsys_run_set_current(synapsys_run_current()));
    OK(synapsys_run_write(synapsys_run_current(), SYNAPSYS_STDOUT, "one\n", 4));
    CHECK(output_is(run, "one\n"));
    synapsys_run_free(run);
    CHECK(synapsys_run_write(synapsys_run_current(), SYNAPSYS_STDOUT, "two", 3) == SYNAPSYS_CLOSED);
    CHECK(synapsys_run_should_stop(synapsys_run_current()));
    OK(synapsys_run_set_current(NULL));
    CHECK(synapsys_run_current() == NULL);
}

CASE(a_retained_run_outlasts_its_body_and_its_worker) {
    synapsys_worker *worker = started_with("once", hand_over, NULL);
    UNTIL(handed_over && IS(worker, "idle"));
    synapsys_worker_free(worker);
    OK(synapsys_run_set_current(handed_over));
    synapsys_run_release(handed_over);
    CHECK(!strcmp(synapsys_run_name(synapsys_run_current()), "once"));
    OK(synapsys_run_set_current(NULL));
    CHECK(synapsys_run_retain(NULL) == NULL);
    synapsys_run_release(NULL);
}

#ifndef _WIN32
static void *adopt(void *run) {
    OK(synapsys_run_set_current(run));
    return NULL;
}

CASE(a_thread_that_ends_lets_go_of_its_current_run) {
    pthread_t thread;
    synapsys_run *run = synapsys_run_rehearse("task");
    int descriptor = synapsys_run_stop_fd(run);
    CHECK(!pthread_create(&thread, NULL, adopt, run) && !pthread_join(thread, NULL));
    CHECK(synapsys_run_current() == NULL);
    synapsys_run_free(run);
    CHECK(close(descriptor) == -1);
}
#endif

CASE(the_stop_reason_says_who_asked) {
    synapsys_worker *worker = started_with("again", NULL, NULL);
    synapsys_run *run = accepted(worker);
    CHECK(synapsys_run_wait_stop(run, PATIENCE_MS));
    OK(synapsys_run_complete(run));
    CHECK(synapsys_run_stop_reason(run) == SYNAPSYS_STOP_OPERATOR);
    synapsys_run_free(run);
    OK(synapsys_worker_remove(worker, "again"));

    OK(synapsys_worker_register(worker, "once-a", SYNAPSYS_ENDLESS, NULL, NULL, NULL));
    OK(synapsys_worker_register(worker, "once-b", SYNAPSYS_ENDLESS, NULL, NULL, NULL));
    synapsys_run *first = accepted(worker), *second = accepted(worker);
    CHECK(synapsys_run_stop_reason(first) == SYNAPSYS_STOP_NONE);
    OK(synapsys_run_request_stop(first));
    OK(synapsys_worker_begin_shutdown(worker, PATIENCE_MS));
    CHECK(synapsys_run_stop_reason(first) == SYNAPSYS_STOP_HOST);
    CHECK(synapsys_run_stop_reason(second) == SYNAPSYS_STOP_SHUTDOWN);
    CHECK(synapsys_run_stop_reason(NULL) == SYNAPSYS_STOP_NONE);
    synapsys_run_free(first);
    synapsys_run_free(second);
    synapsys_worker_free(worker);
}

CASE(a_rehearsal_is_stopped_in_anyones_name_and_only_once) {
    synapsys_run *run = synapsys_run_rehearse("task");
    CHECK(synapsys_run_rehearse_stop(run, SYNAPSYS_STOP_NONE) == SYNAPSYS_ERR_ARGUMENT);
    OK(synapsys_run_rehearse_stop(run, SYNAPSYS_STOP_SHUTDOWN));
    OK(synapsys_run_request_stop(run));
    CHECK(synapsys_run_stop_reason(run) == SYNAPSYS_STOP_SHUTDOWN);
    CHECK(synapsys_run_rehearsal_state(run) == SYNAPSYS_STATE_STOPPING);
    OK(synapsys_run_write_error(run, "one\rtwo"));
    CHECK(output_is(run, "one\ntwo\n"));
    synapsys_run_free(run);
}

CASE(is_connected_follows_the_life_of_a_worker) {
    synapsys_worker *worker = new_with("idle", NULL, NULL);
    CHECK(!synapsys_worker_is_connected(worker) && !synapsys_worker_is_connected(NULL));
    OK(synapsys_worker_start(worker, NULL));
    UNTIL(synapsys_worker_is_connected(worker));
    OK(synapsys_worker_shutdown(worker, PATIENCE_MS));
    CHECK(!synapsys_worker_is_connected(worker));
    synapsys_worker_free(worker);
}

CASE(the_status_counts_runs_and_failures) {
    synapsys_worker *worker = new_with("again", NULL, NULL);
    CHECK(status_has(worker, "\"runs\":0,\"failures\":0,\"lastDurationMs\":null"));
    OK(synapsys_worker_start(worker, NULL));
    synapsys_run *run = accepted(worker);
    CHECK(status_has(worker, "\"runs\":1,\"failures\":0,\"lastDurationMs\":null"));
    nap();
    synapsys_run_free(run);
    CHECK(status_has(worker, "\"runs\":1,\"failures\":1,\"lastDurationMs\":"));
    CHECK(!status_has(worker, "DurationMs\":null") && !status_has(worker, "DurationMs\":0"));
    run = accepted(worker);
    OK(synapsys_run_complete(run));
    CHECK(status_has(worker, "\"runs\":2,\"failures\":1,"));
    synapsys_run_free(run);
    synapsys_worker_free(worker);
}

CASE(a_crash_is_reported_from_the_moment_that_the_start_returns) {
    synapsys_worker *worker = started_with("idle", NULL, NULL);
    OK(synapsys_worker_report_crash(worker, "early", PATIENCE_MS));
    synapsys_worker_free(worker);
}

CASE(a_program_that_goes_on_after_a_crash_report_can_still_shut_down) {
    synapsys_worker *worker = started_with("once", until_stopped, NULL);
    UNTIL(IS(worker, "running"));
    CHECK(synapsys_worker_report_crash(NULL, "", 0) == SYNAPSYS_ERR_ARGUMENT);
    CHECK(synapsys_worker_report_crash(worker, "", -7) == SYNAPSYS_ERR_ARGUMENT);
    OK(synapsys_worker_report_crash(worker, NULL, PATIENCE_MS));
    CHECK(!synapsys_worker_is_connected(worker));
    CHECK(synapsys_worker_wait(worker, 0) == SYNAPSYS_TIMEOUT);
    OK(synapsys_worker_shutdown(worker, PATIENCE_MS));
    synapsys_worker_free(worker);
}

static void say_goodbye(void *unused) {
    (void)unused;
    OK(synapsys_run_write(synapsys_run_current(), SYNAPSYS_STDOUT, "bye\n", 4));
}

static int serve(synapsys_run *run, void *result) {
    OK(synapsys_run_on_stop(run, say_goodbye, NULL));
    OK(synapsys_run_write(synapsys_run_current(), SYNAPSYS_STDOUT, "ready\n", 6));
    synapsys_run_free(run);
    synapsys_run_wait_stop(run, SYNAPSYS_FOREVER);
    return (*(int *)result)++;
}

CASE(a_rehearsed_body_runs_on_a_thread_until_it_is_stopped) {
    int result = 0;
    synapsys_run *run = synapsys_run_rehearse_body("serve", serve, &result);
    OK(synapsys_run_wait_for_output(run, "read", PATIENCE_MS));
    CHECK(synapsys_run_wait_for_output(run, "bye", 0) == SYNAPSYS_TIMEOUT);
    CHECK(synapsys_run_wait_for_end(run, 0) == SYNAPSYS_TIMEOUT);
    CHECK(synapsys_run_rehearsal_state(run) == SYNAPSYS_STATE_RUNNING);
    OK(synapsys_run_request_stop(run));
    CHECK(synapsys_run_wait_for_output(run, "never", PATIENCE_MS) == SYNAPSYS_CLOSED);
    CHECK(synapsys_run_rehearsal_state(run) == SYNAPSYS_STATE_IDLE);
    CHECK(output_is(run, "ready\nbye\n"));
    synapsys_run_free(run);

    run = synapsys_run_rehearse_body("serve", serve, &result);
    OK(synapsys_run_request_stop(run));
    OK(synapsys_run_wait_for_end(run, PATIENCE_MS));
    CHECK(synapsys_run_rehearsal_state(run) == SYNAPSYS_STATE_FAILED);
    synapsys_run_free(run);

    synapsys_run_free(synapsys_run_rehearse_body("serve", serve, &result));
    CHECK(result == 3);
    CHECK(!synapsys_run_rehearse_body("serve", NULL, NULL));
    CHECK(!synapsys_run_rehearse_body(NULL, serve, NULL));
}

static void *free_as_a_helper(void *run) {
    OK(synapsys_run_set_current(run));
    synapsys_run_free(run);
    return NULL;
}

static int serve_with_a_helper(synapsys_run *run, void *has_ended) {
    pthread_t helper;
    CHECK(!pthread_create(&helper, NULL, free_as_a_helper, run) && !pthread_join(helper, NULL));
    CHECK(!synapsys_run_should_stop(run));
    OK(synapsys_run_write(run, SYNAPSYS_STDOUT, "ready\n", 6));
    synapsys_run_wait_stop(run, SYNAPSYS_FOREVER);
    *(bool *)has_ended = true;
    return 0;
}

CASE(a_rehearsed_body_is_freed_by_its_owner_and_not_by_its_helper) {
    bool has_ended = false;
    synapsys_run *run = synapsys_run_rehearse_body("serve", serve_with_a_helper, &has_ended);
    OK(synapsys_run_wait_for_output(run, "ready", PATIENCE_MS));
    OK(synapsys_run_set_current(run));
    synapsys_run_free(run);
    CHECK(has_ended);
    OK(synapsys_run_set_current(NULL));
}
