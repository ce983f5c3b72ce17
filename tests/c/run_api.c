/* A run: reporting, the stop signal and hook, and output. test_c_api.py checks what Core got. */
#include <stdatomic.h>

#include "check.h"

static synapsys_worker *worker;
static synapsys_run *run;
static atomic_int calls, may_return, returned;

static void take_a_run(void) { run = accepted(worker = started_with("once", NULL, &calls)); }

static void finish(void) {
    synapsys_run_free(run);
    synapsys_worker_free(worker);
}

static void put(synapsys_stream stream, const char *text) {
    OK(synapsys_run_write(run, stream, text, strlen(text)));
}

static void count_call(void *counter) { ++*(atomic_int *)counter; }

static void slow_hook(void *counter) {
    count_call(counter);
    UNTIL(may_return);
    returned = 1;
}

CASE(a_hosted_run_is_reported_once) {
    take_a_run();
    pollable stop_fd = stop_of(run);
    CHECK(!strcmp(synapsys_run_name(run), "once") && synapsys_run_id(run) == 1000);
    CHECK(synapsys_run_user_data(run) == &calls && !synapsys_run_current());
    CHECK(!synapsys_run_wait_stop(run, 1) && !is_readable(stop_fd, 0));
    CHECK(synapsys_run_write(run, 3, "a", 1) == SYNAPSYS_ERR_ARGUMENT);
    CHECK(synapsys_run_write(run, SYNAPSYS_STDOUT, NULL, 1) == SYNAPSYS_ERR_ARGUMENT);
    OK(synapsys_run_write(run, SYNAPSYS_STDOUT, NULL, 0));
    OK(synapsys_run_on_stop(run, count_call, &calls));

    OK(synapsys_run_complete(run));
    CHECK(IS(worker, "idle") && synapsys_run_should_stop(run) && is_readable(stop_fd, 0));
    CHECK(synapsys_run_fail(run, "late") == SYNAPSYS_ERR_STATE);
    CHECK(synapsys_run_write(run, SYNAPSYS_STDOUT, "a", 1) == SYNAPSYS_CLOSED);
    CHECK(output_of(run, SYNAPSYS_STDOUT) == SYNAPSYS_ERR_STATE);
    CHECK(synapsys_run_request_stop(run) == SYNAPSYS_CLOSED);
    CHECK(synapsys_run_on_stop(run, count_call, &calls) == SYNAPSYS_CLOSED);
    finish();
    CHECK(calls == 0);
}

CASE(a_run_freed_unreported_has_failed) {
    take_a_run();
    synapsys_run_free(run);
    CHECK(IS(worker, "failed"));
    synapsys_worker_free(worker);
}

CASE(a_run_outlives_its_worker) {
    take_a_run();
    CHECK(synapsys_worker_shutdown(worker, 0) == SYNAPSYS_TIMEOUT);
    synapsys_worker_free(worker);
    CHECK(synapsys_run_should_stop(run) && is_readable(stop_of(run), 0));
    put(SYNAPSYS_STDOUT, "nobody hears\n");
    OK(synapsys_run_fail(run, NULL));
    synapsys_run_free(run);
    UNTIL(thread_count() == 1);
}

CASE(a_run_is_stopping_until_its_hook_returns) {
    take_a_run();
    OK(synapsys_run_on_stop(run, slow_hook, &calls));
    OK(synapsys_run_request_stop(run));
    OK(synapsys_run_request_stop(run));
    OK(synapsys_run_complete(run));
    synapsys_run_free(run);
    UNTIL(calls);
    CHECK(IS(worker, "stopping"));
    may_return = 1;
    UNTIL(IS(worker, "idle"));
    CHECK(calls == 1);
    synapsys_worker_free(worker);
}

static void remove_hook(void) {
    may_return = 1;
    OK(synapsys_run_on_stop(run, NULL, NULL));
    CHECK(returned);
}

CASE(a_late_hook_runs_at_once_and_removing_it_waits) {
    take_a_run();
    OK(synapsys_run_request_stop(run));
    OK(synapsys_run_on_stop(run, slow_hook, &calls));
    UNTIL(calls);
    remove_hook();
    finish();
}

static void remove_self(void *counter) {
    OK(synapsys_run_on_stop(run, NULL, NULL));
    CHECK(synapsys_worker_shutdown(worker, 0) == SYNAPSYS_ERR_STATE);
    count_call(counter);
}

CASE(a_replaced_hook_never_runs_and_a_hook_may_remove_itself) {
    take_a_run();
    OK(synapsys_run_on_stop(run, count_call, &returned));
    OK(synapsys_run_on_stop(run, remove_self, &calls));
    OK(synapsys_run_request_stop(run));
    OK(synapsys_run_on_stop(run, NULL, NULL));
    CHECK(calls == 1 && !returned);
    finish();
}

static int fail_but_return_zero(synapsys_run *borrowed, void *data) {
    CHECK(synapsys_run_current() == borrowed && data == &calls);
    run = borrowed;
    synapsys_run_free(run);
    OK(synapsys_run_fail(run, "100% \xff wrong"));
    OK(synapsys_run_complete(run));
    CHECK(!synapsys_run_should_stop(run));
    put(SYNAPSYS_STDOUT, "still here");
    return 0;
}

CASE(a_reason_counts_when_the_body_returns) {
    worker = started_with("once", fail_but_return_zero, &calls);
    UNTIL(IS(worker, "failed"));
    synapsys_worker_free(worker);
}

static void write_after_the_body(void *unused) {
    (void)unused;
    UNTIL(may_return);
    put(SYNAPSYS_STDOUT, "from the hook\n");
}

static int leave_a_hook(synapsys_run *borrowed, void *unused) {
    OK(synapsys_run_on_stop(run = borrowed, write_after_the_body, unused));
    OK(synapsys_run_request_stop(run));
    returned = 1;
    return 7;
}

CASE(a_hook_may_outlast_its_body) {
    worker = started_with("once", leave_a_hook, NULL);
    UNTIL(returned);
    CHECK(IS(worker, "stopping"));
    may_return = 1;
    UNTIL(IS(worker, "failed"));
    synapsys_worker_free(worker);
}

CASE(printf_takes_any_length_and_leaves_text_alone) {
    take_a_run();
    for (int width = 1022; width <= 1024; width++)
        CHECK(synapsys_run_printf(run, "%0*d\n", width, 0) == width + 1);
    CHECK(synapsys_run_printf(run, "%s", "%s %n \"\\") == 8);
    OK(synapsys_run_complete(run));
    finish();
}

static void send_down(int pipe, const char *text) {
    CHECK(write(pipe, text, strlen(text)) == (int)strlen(text));
}

CASE(pipes_are_drained_at_the_end_and_never_break) {
    static char plenty[1 << 20];
    int descriptors = descriptor_count();
    take_a_run();
    int out = output_of(run, SYNAPSYS_STDOUT);
    int err = output_of(run, SYNAPSYS_STDERR);
    CHECK(!is_inherited(out));
    put(SYNAPSYS_STDOUT, "direct");
    /* This is more than a pipe holds, in few enough lines for any pace of the shutdown. */
    for (int i = 0; i < 400; i++) {
        char line[300];
        snprintf(line, sizeof line, "%0270d\n", i);
        send_down(out, line);
    }
    send_down(out, "unfinished");
    send_down(err, "closed early");
    close(err);
    OK(synapsys_run_fail(run, "the reason"));
    finish();
    CHECK(write(out, plenty, sizeof plenty) == sizeof plenty);
    close(out);
    UNTIL(thread_count() == 1 && descriptor_count() == descriptors);
}

CASE(what_the_other_platform_has_is_unsupported) {
    void *handle = &calls;
    take_a_run();
#ifdef _WIN32
    CHECK(synapsys_worker_event_fd(worker) == SYNAPSYS_ERR_UNSUPPORTED);
    CHECK(synapsys_run_stop_fd(run) == SYNAPSYS_ERR_UNSUPPORTED);
    CHECK(synapsys_run_open_output(run, SYNAPSYS_STDOUT) == SYNAPSYS_ERR_UNSUPPORTED);
#else
    CHECK(synapsys_worker_event_handle(worker, &handle) == SYNAPSYS_ERR_UNSUPPORTED);
    CHECK(synapsys_run_stop_handle(run, &handle) == SYNAPSYS_ERR_UNSUPPORTED);
    CHECK(synapsys_run_open_output_handle(run, 1, &handle) == SYNAPSYS_ERR_UNSUPPORTED);
#endif
    CHECK(synapsys_worker_event_handle(NULL, &handle) == SYNAPSYS_ERR_ARGUMENT && !handle);
    CHECK(synapsys_run_stop_handle(run, NULL) == SYNAPSYS_ERR_ARGUMENT);
    finish();
}
