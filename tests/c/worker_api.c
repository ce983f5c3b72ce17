/* A worker's life, its events, and bad input. */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#include "check.h"

static synapsys_worker *worker;
static synapsys_error error;
static atomic_int releases, step;

#define REFUSED(call, code, words)                                                                 \
    CHECK((call) == (code) && !strncmp(error.message, "[Synapsys] ", 11) &&                        \
          strstr(error.message, words))

static synapsys_result add(const char *name) {
    return synapsys_worker_register(worker, name, SYNAPSYS_ENDLESS, NULL, NULL, &error);
}

static void count_release(void *counter) { ++*(atomic_int *)counter; }

static void expect_event(int kind, const char *text) {
    synapsys_event event;
    CHECK(is_readable(events_of(worker), PATIENCE_MS));
    OK(synapsys_worker_next_event(worker, 0, &event));
    CHECK(event.kind == kind && !strncmp(event.text, text, strlen(text)));
}

static void expect_no_event(synapsys_result result) {
    synapsys_event event;
    CHECK(!is_readable(events_of(worker), 0));
    CHECK(synapsys_worker_next_event(worker, 0, &event) == result);
}

CASE(null_handles) {
    const int bad = SYNAPSYS_ERR_ARGUMENT;
    synapsys_run *run = (synapsys_run *)&error;
    synapsys_event event;
    REFUSED(synapsys_worker_set(NULL, "host", "h", &error), bad, "worker is NULL");
    REFUSED(synapsys_worker_start(NULL, &error), bad, "worker is NULL");
    REFUSED(add("a"), bad, "worker is NULL");
    CHECK(synapsys_worker_accept(NULL, NULL, 0, &run) == bad && !run);
    CHECK(synapsys_worker_check_settings(NULL, NULL) == bad);
    CHECK(synapsys_worker_set_logger(NULL, NULL, NULL) == bad);
    CHECK(synapsys_worker_on_release(NULL, NULL, NULL) == bad);
    CHECK(synapsys_worker_set_state_known(NULL, "a", true) == bad);
    CHECK(synapsys_worker_next_event(NULL, 0, &event) == bad);
    CHECK(synapsys_worker_event_fd(NULL) == bad && synapsys_worker_status(NULL, NULL, 0) == bad);
    CHECK(synapsys_worker_wait(NULL, 0) == bad && synapsys_worker_shutdown(NULL, 0) == bad);
    synapsys_worker_request_shutdown(NULL);
    synapsys_worker_free(NULL);

    CHECK(!synapsys_run_current() && !*synapsys_run_name(NULL) && !synapsys_run_id(NULL));
    CHECK(!synapsys_run_user_data(NULL) && !synapsys_run_should_stop(NULL));
    CHECK(!synapsys_run_wait_stop(NULL, 1) && !synapsys_run_wait_stop(NULL, SYNAPSYS_FOREVER));
    CHECK(synapsys_run_stop_fd(NULL) == bad && synapsys_run_on_stop(NULL, NULL, NULL) == bad);
    CHECK(synapsys_run_request_stop(NULL) == bad && synapsys_run_complete(NULL) == bad);
    CHECK(synapsys_run_write(NULL, SYNAPSYS_STDOUT, "a", 1) == bad);
    CHECK(synapsys_run_open_output(NULL, SYNAPSYS_STDOUT) == bad);
    CHECK(synapsys_run_fail(NULL, "a") == bad && synapsys_run_printf(NULL, "%d\n", 42) == 3);
    synapsys_run_free(NULL);
}

CASE(bad_arguments_are_named) {
    const int bad = SYNAPSYS_ERR_ARGUMENT;
    char name[257] = {0}, long_key[2000] = {0};
    synapsys_run *run;
    worker = new_with("body", until_stopped, NULL);
    REFUSED(add(NULL), bad, "name is NULL");
    REFUSED(add("\xff"), bad, "UTF-8");
    REFUSED(add(" \t\r\n"), bad, "blank");
    REFUSED(add(" body\n"), bad, "already registered");
    REFUSED(add(memset(name, 'n', 256)), bad, "255 bytes");
    CHECK(add(name + 1) == SYNAPSYS_OK && !*error.message);
    REFUSED(synapsys_worker_register(worker, "a", 3, NULL, NULL, &error), bad, "process type 3");
    REFUSED(synapsys_worker_set(worker, NULL, "a", &error), bad, "key is NULL");
    REFUSED(synapsys_worker_set(worker, "host", NULL, &error), bad, "host is NULL");
    REFUSED(synapsys_worker_set(worker, "core_url", "a", &error), SYNAPSYS_ERR_CONFIG, "core-url");
    memset(long_key, 'k', sizeof long_key - 1);
    REFUSED(synapsys_worker_set(worker, long_key, "a", &error), SYNAPSYS_ERR_CONFIG, "unknown");
    CHECK(synapsys_worker_accept(worker, "nobody", 0, &run) == bad);
    CHECK(synapsys_worker_accept(worker, "body", 0, &run) == bad);
    CHECK(synapsys_worker_accept(worker, NULL, 0, NULL) == bad);
    CHECK(synapsys_worker_next_event(worker, 0, NULL) == bad);
    CHECK(synapsys_worker_status(worker, NULL, 1) == bad);
    CHECK(synapsys_worker_set_state_known(worker, "nobody", false) == bad);
    CHECK(synapsys_worker_wait(worker, SYNAPSYS_CONFIGURED_TIMEOUT) == bad);
    CHECK(synapsys_worker_shutdown(worker, -3) == bad);
    CHECK(synapsys_worker_wait(worker, 1) == SYNAPSYS_TIMEOUT);
    synapsys_worker_free(worker);
}

CASE(versions_and_result_texts) {
    CHECK(!strcmp(synapsys_version(), SYNAPSYS_VERSION));
    for (int result = SYNAPSYS_ERR_UNSUPPORTED; result <= SYNAPSYS_CLOSED; result++)
        CHECK(strcmp(synapsys_result_text(result), synapsys_result_text(99)));
}

CASE(the_process_limit) {
    char name[16];
    worker = synapsys_worker_new();
    for (int i = 0; i < 30000; i++) OK((snprintf(name, sizeof name, "%d", i), add(name)));
    REFUSED(add("one more"), SYNAPSYS_ERR_LIMIT, "30000");
    synapsys_worker_free(worker);
}

CASE(calls_in_the_wrong_state) {
    worker = synapsys_worker_new();
    setenv("SYNAPSYS_REQUEST_TIMEOUT", "soon", 1);
    REFUSED(synapsys_worker_check_settings(worker, &error), SYNAPSYS_ERR_CONFIG, "request-timeout");
    REFUSED(synapsys_worker_start(worker, &error), SYNAPSYS_ERR_CONFIG, "REQUEST_TIMEOUT");
    OK(synapsys_worker_set(worker, "request-timeout", "9s", NULL));
    OK(synapsys_worker_start(worker, NULL));
    REFUSED(synapsys_worker_start(worker, &error), SYNAPSYS_ERR_STATE, "already started");
    REFUSED(synapsys_worker_set(worker, "host", "h", &error), SYNAPSYS_ERR_STATE, "started");
    CHECK(synapsys_worker_set_logger(worker, NULL, NULL) == SYNAPSYS_ERR_STATE);
    OK(add("once-late"));
    synapsys_run_free(accepted(worker));
    OK(synapsys_worker_shutdown(worker, SYNAPSYS_FOREVER));
    REFUSED(add("later"), SYNAPSYS_ERR_STATE, "shutting down");
    REFUSED(synapsys_worker_start(worker, &error), SYNAPSYS_ERR_STATE, "shut down");
    synapsys_worker_free(worker);
}

CASE(status_works_like_snprintf) {
    char json[4096], small[8];
    worker = new_with("a", NULL, NULL);
    int64_t length = synapsys_worker_status(worker, NULL, 0);
    CHECK(synapsys_worker_status(worker, small, sizeof small) == length && strlen(small) == 7);
    CHECK(synapsys_worker_status(worker, json, (size_t)length + 1) == length);
    CHECK(json[length - 1] == '}' && !json[length]);
    CHECK(!strstr(json, getenv("SYNAPSYS_CORE_TOKEN")));
    synapsys_worker_free(worker);
}

CASE(events_follow_a_run) {
    synapsys_run *run;
    worker = new_with("once", NULL, NULL);
    expect_no_event(SYNAPSYS_TIMEOUT);
    OK(synapsys_worker_start(worker, NULL));
    expect_event(SYNAPSYS_EVENT_START, "once");
    expect_no_event(SYNAPSYS_TIMEOUT);
    OK(synapsys_worker_accept(worker, "once", 0, &run));

    errno = EDOM;
    synapsys_worker_request_shutdown(worker);
    CHECK(errno == EDOM);
    expect_event(SYNAPSYS_EVENT_STOP, "once");
    CHECK(synapsys_run_should_stop(run));
    expect_event(SYNAPSYS_EVENT_SHUTDOWN, "");
    synapsys_worker_request_shutdown(worker);
    expect_no_event(SYNAPSYS_TIMEOUT);

    OK(synapsys_run_complete(run));
    synapsys_run_free(run);
    CHECK(synapsys_worker_accept(worker, NULL, SYNAPSYS_FOREVER, &run) == SYNAPSYS_CLOSED);
    OK(synapsys_worker_shutdown(worker, SYNAPSYS_CONFIGURED_TIMEOUT));
    expect_event(SYNAPSYS_EVENT_FINISHED, "");
    expect_no_event(SYNAPSYS_CLOSED);
    synapsys_worker_free(worker);
}

CASE(unread_events_coalesce) {
    worker = started_with("again", NULL, NULL);
    for (int i = 0; i < 3; i++) {
        synapsys_run *run = accepted(worker);
        OK(synapsys_run_request_stop(run));
        synapsys_run_free(run);
    }
    OK(synapsys_worker_shutdown(worker, SYNAPSYS_FOREVER));
    expect_event(SYNAPSYS_EVENT_START, "again");
    expect_event(SYNAPSYS_EVENT_STOP, "again");
    expect_event(SYNAPSYS_EVENT_SHUTDOWN, "");
    expect_event(SYNAPSYS_EVENT_FINISHED, "");
    expect_no_event(SYNAPSYS_CLOSED);
    synapsys_worker_free(worker);
}

CASE(messages_can_be_events) {
    worker = synapsys_worker_new();
    OK(synapsys_worker_set(worker, "log-target", "events", NULL));
    OK(synapsys_worker_start(worker, NULL));
    expect_event(SYNAPSYS_EVENT_LOG, "[Synapsys] worker \"test\" reports to");
    synapsys_worker_free(worker);
}

CASE(a_disabled_worker_has_no_thread_and_still_shuts_down) {
    synapsys_run *run;
    unsetenv("SYNAPSYS_CORE_URL");
    setenv("SYNAPSYS_ENABLED", "false", 1);
    worker = started_with("once", NULL, NULL);
    CHECK(thread_count() == 1 && synapsys_worker_accept(worker, NULL, 1, &run) == SYNAPSYS_TIMEOUT);
    synapsys_worker_request_shutdown(worker);
    expect_event(SYNAPSYS_EVENT_SHUTDOWN, "");
    OK(synapsys_worker_wait(worker, SYNAPSYS_FOREVER));
    OK(synapsys_worker_shutdown(worker, SYNAPSYS_FOREVER));
    synapsys_worker_free(worker);
}

static void logger(int32_t level, const char *message, void *count) {
    CHECK(level == SYNAPSYS_LOG_INFO && !strncmp(message, "[Synapsys] ", 11) && !releases);
    CHECK(synapsys_worker_shutdown(worker, 0) == SYNAPSYS_ERR_STATE && status_has(worker, "beats"));
    ++*(atomic_int *)count;
}

CASE(the_logger_may_call_back_in_and_is_done_before_the_release) {
    worker = new_with("once", until_stopped, NULL);
    OK(synapsys_worker_set_logger(worker, logger, &step));
    OK(synapsys_worker_on_release(worker, count_release, &releases));
    OK(synapsys_worker_start(worker, NULL));
    UNTIL(step == 2);
    OK(synapsys_worker_shutdown(worker, SYNAPSYS_FOREVER));
    CHECK(step == 3 && !releases);
    synapsys_worker_free(worker);
    CHECK(releases == 1);
}

static int straggle(synapsys_run *run, void *unused) {
    (void)unused;
    UNTIL(step);
    CHECK(!releases && synapsys_run_should_stop(run));
    return synapsys_run_write(run, SYNAPSYS_STDOUT, "late\n", 5);
}

CASE(the_release_waits_for_a_straggler) {
    worker = started_with("once", straggle, NULL);
    OK(synapsys_worker_on_release(worker, count_release, &releases));
    UNTIL(IS(worker, "running"));
    CHECK(synapsys_worker_shutdown(worker, 50) == SYNAPSYS_TIMEOUT);
    synapsys_worker_free(worker);
    step = 1;
    UNTIL(releases == 1 && thread_count() == 1);
}

static int free_own_worker(synapsys_run *run, void *unused) {
    UNTIL(step);
    CHECK(synapsys_worker_shutdown(worker, SYNAPSYS_FOREVER) == SYNAPSYS_ERR_STATE);
    synapsys_worker_free(worker);
    return until_stopped(run, unused);
}

CASE(a_body_may_free_its_worker) {
    worker = started_with("once", free_own_worker, NULL);
    OK(synapsys_worker_on_release(worker, count_release, &releases));
    step = 1;
    UNTIL(releases == 1 && thread_count() == 1);
}

static void free_from_the_logger(int32_t level, const char *message, void *unused) {
    (void)level, (void)message, (void)unused;
    if (!step++) synapsys_worker_free(worker);
}

CASE(a_callback_may_free_its_worker_before_start_has_returned) {
    for (int round = 1; round <= 200; round++) {
        step = 0;
        synapsys_worker *handle = worker = synapsys_worker_new();
        OK(synapsys_worker_set_logger(worker, free_from_the_logger, NULL));
        OK(synapsys_worker_on_release(worker, count_release, &releases));
        /* A worker that is off waits for its logger, so then the race is always lost. */
        OK(synapsys_worker_set(worker, "enabled", round % 2 ? "no" : "yes", NULL));
        OK(synapsys_worker_start(handle, NULL));
        UNTIL(releases == round);
    }
    UNTIL(thread_count() == 1);
}

static void *shut_down(void *unused) {
    OK(synapsys_worker_shutdown(worker, SYNAPSYS_FOREVER));
    return unused;
}

CASE(shutting_down_again_sends_nothing_more) {
    pthread_t other;
    setenv("SYNAPSYS_HEARTBEAT_INTERVAL", "1h", 1);
    setenv("SYNAPSYS_PROMPT_REPORTS", "no", 1);
    worker = started_with("once", until_stopped, NULL);
    UNTIL(status_has(worker, "\"beats\":2,"));
    CHECK(!pthread_create(&other, NULL, shut_down, NULL));
    shut_down(NULL);
    pthread_join(other, NULL);
    shut_down(NULL);
    /* The first, the start, the last states, and the line about the shutdown. */
    CHECK(status_has(worker, "\"beats\":4,") && IS(worker, "idle"));
    synapsys_worker_free(worker);
}

CASE(workers_are_independent) {
    synapsys_worker *other = new_with("once", NULL, NULL);
    OK(synapsys_worker_set(other, "worker-name", "other", NULL));
    OK(synapsys_worker_start(other, NULL));
    worker = started_with("once", until_stopped, NULL);
    synapsys_run *run = accepted(other);
    UNTIL(IS(worker, "running"));
    synapsys_worker_free(worker);
    CHECK(!synapsys_run_should_stop(run) && synapsys_worker_wait(other, 0) == SYNAPSYS_TIMEOUT);
    synapsys_run_free(run);
    worker = other;
    OK(add("once-more"));
    synapsys_run_free(accepted(other));
    synapsys_worker_free(other);
}
