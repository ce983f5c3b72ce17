/* The calls that a binding lives on: none of them blocks, and one descriptor tells of everything.
 */
#include <sys/stat.h>

#include "check.h"

static synapsys_worker *worker;
static synapsys_run *run;
static synapsys_event event;

static void expect(int kind, int level) {
    do CHECK(is_readable(events_of(worker), PATIENCE_MS));
    while (synapsys_worker_next_event(worker, 0, &event) == SYNAPSYS_TIMEOUT);
    CHECK(event.kind == kind && event.level == level);
}

static void begin_with_an_offer(void) {
    worker = new_with("once", NULL, NULL);
    OK(synapsys_worker_begin_start(worker, NULL));
    expect(SYNAPSYS_EVENT_STARTED, SYNAPSYS_OK);
    expect(SYNAPSYS_EVENT_START, 0);
    OK(synapsys_worker_reserve(worker, event.text, 0, &run));
}

static void finish(void) {
    synapsys_run_free(run);
    synapsys_worker_free(worker);
}

static bool value_is(const char *key, const char *expected) {
    char value[64];
    int64_t length = synapsys_worker_get(worker, key, value, sizeof value);
    return length == (int64_t)strlen(expected) && !strcmp(value, expected);
}

CASE(a_whole_life_comes_in_order) {
    setenv("SYNAPSYS_FAIL_FAST", "yes", 1);
    begin_with_an_offer();
    CHECK(synapsys_worker_begin_start(worker, NULL) == SYNAPSYS_ERR_STATE);
    OK(synapsys_run_confirm(run));
    CHECK(synapsys_run_confirm(run) == SYNAPSYS_ERR_STATE);
    OK(synapsys_worker_begin_shutdown(worker, SYNAPSYS_FOREVER));
    expect(SYNAPSYS_EVENT_STOP, 0);
    expect(SYNAPSYS_EVENT_SHUTDOWN, 0);
    CHECK(synapsys_worker_next_event(worker, 0, &event) == SYNAPSYS_TIMEOUT);
    OK(synapsys_run_complete(run));
    expect(SYNAPSYS_EVENT_FINISHED, SYNAPSYS_OK);
    CHECK(synapsys_worker_next_event(worker, 0, &event) == SYNAPSYS_CLOSED);
    CHECK(status_has(worker, "\"lastOutcome\":{\"runId\":1000,\"result\":\"stopped\""));
    CHECK(!status_has(worker, "\"lastBeatAgeMs\":null"));
    finish();
}

CASE(finished_comes_once_however_often_a_shutdown_is_begun) {
    worker = synapsys_worker_new();
    OK(synapsys_worker_begin_shutdown(worker, SYNAPSYS_FOREVER));
    expect(SYNAPSYS_EVENT_SHUTDOWN, 0);
    OK(synapsys_worker_begin_shutdown(worker, SYNAPSYS_FOREVER));
    expect(SYNAPSYS_EVENT_FINISHED, SYNAPSYS_OK);
    CHECK(synapsys_worker_next_event(worker, 0, &event) == SYNAPSYS_CLOSED);
    OK(synapsys_worker_begin_shutdown(worker, SYNAPSYS_FOREVER));
    CHECK(synapsys_worker_next_event(worker, 0, &event) == SYNAPSYS_CLOSED);
    finish();
}

CASE(a_straggler_makes_the_shutdown_a_timeout) {
    begin_with_an_offer();
    OK(synapsys_run_confirm(run));
    OK(synapsys_worker_begin_shutdown(worker, 20));
    expect(SYNAPSYS_EVENT_STOP, 0);
    expect(SYNAPSYS_EVENT_SHUTDOWN, 0);
    expect(SYNAPSYS_EVENT_FINISHED, SYNAPSYS_TIMEOUT);
    finish();
}

CASE(a_start_that_fails_is_an_event_and_can_be_tried_again) {
    worker = synapsys_worker_new();
    OK(synapsys_worker_set(worker, "core-token-file", "/nonexistent", NULL));
    OK(synapsys_worker_begin_start(worker, NULL));
    expect(SYNAPSYS_EVENT_STARTED, SYNAPSYS_ERR_CONFIG);
    CHECK(strstr(event.text, "core-token-file") && status_has(worker, "\"phase\":\"new\""));
    OK(synapsys_worker_set(worker, "core-token-file", "", NULL));
    OK(synapsys_worker_begin_start(worker, NULL));
    expect(SYNAPSYS_EVENT_STARTED, SYNAPSYS_OK);
    finish();
}

#ifndef _WIN32
CASE(a_shutdown_ends_a_start_that_waits_for_a_file) {
    CHECK(!mkfifo("token", 0600));
    worker = synapsys_worker_new();
    OK(synapsys_worker_set(worker, "core-token-file", "token", NULL));
    OK(synapsys_worker_begin_start(worker, NULL));
    OK(synapsys_worker_begin_shutdown(worker, SYNAPSYS_FOREVER));
    expect(SYNAPSYS_EVENT_SHUTDOWN, 0);
    expect(SYNAPSYS_EVENT_STARTED, SYNAPSYS_ERR_STATE);
    expect(SYNAPSYS_EVENT_FINISHED, SYNAPSYS_OK);
    finish();
}
#endif

CASE(a_worker_that_is_off_has_the_same_events) {
    setenv("SYNAPSYS_ENABLED", "false", 1);
    worker = synapsys_worker_new();
    OK(synapsys_worker_begin_start(worker, NULL));
    expect(SYNAPSYS_EVENT_STARTED, SYNAPSYS_OK);
    OK(synapsys_worker_begin_shutdown(worker, SYNAPSYS_CONFIGURED_TIMEOUT));
    expect(SYNAPSYS_EVENT_SHUTDOWN, 0);
    expect(SYNAPSYS_EVENT_FINISHED, SYNAPSYS_OK);
    finish();
}

CASE(a_start_that_gets_no_thread_stays_unacknowledged_and_comes_again) {
    synapsys_run *other;
    begin_with_an_offer();
    CHECK(synapsys_worker_accept(worker, "once", 0, &other) == SYNAPSYS_TIMEOUT);
    CHECK(synapsys_run_id(run) == 1000 && IS(worker, "idle"));
    OK(synapsys_run_fail(run, "no thread"));
    CHECK(synapsys_run_confirm(run) == SYNAPSYS_CLOSED);
    synapsys_run_free(run);
    CHECK(IS(worker, "failed") && status_has(worker, "\"ackToken\":0"));
    run = accepted(worker);
    CHECK(IS(worker, "running") && status_has(worker, "\"ackToken\":1"));
    finish();
}

CASE(a_shutdown_withdraws_a_reserved_start) {
    begin_with_an_offer();
    synapsys_worker_request_shutdown(worker);
    CHECK(synapsys_run_confirm(run) == SYNAPSYS_CLOSED && synapsys_run_should_stop(run));
    OK(synapsys_worker_shutdown(worker, SYNAPSYS_FOREVER));
    CHECK(IS(worker, "idle") && status_has(worker, "\"ackToken\":0"));
    finish();
}

CASE(the_hosts_own_stop_hook_keeps_the_run_open) {
    begin_with_an_offer();
    OK(synapsys_run_confirm(run));
    CHECK(!synapsys_run_stop_requested(run) && !synapsys_run_begin_stop_hook(run));
    CHECK(synapsys_run_end_stop_hook(run) == SYNAPSYS_ERR_STATE);
    OK(synapsys_run_request_stop(run));
    CHECK(synapsys_run_stop_requested(run) && synapsys_run_begin_stop_hook(run));
    CHECK(!synapsys_run_begin_stop_hook(run));
    OK(synapsys_run_fail_unless_stopped(run, "socket closed"));
    OK(synapsys_run_write(run, SYNAPSYS_STDOUT, "hook\n", 5));
    CHECK(IS(worker, "stopping"));
    OK(synapsys_run_end_stop_hook(run));
    CHECK(IS(worker, "idle"));
    finish();
}

CASE(an_error_that_no_stop_caused_is_a_failure) {
    begin_with_an_offer();
    OK(synapsys_run_confirm(run));
    OK(synapsys_run_fail_unless_stopped(run, "socket closed"));
    CHECK(synapsys_run_should_stop(run) && !synapsys_run_stop_requested(run));
    CHECK(status_has(worker, "\"result\":\"failed\",\"reason\":\"socket closed\""));
    finish();
}

CASE(messages_wait_apart_within_their_limit) {
    int count = 0;
    worker = new_with("once", NULL, NULL);
    OK(synapsys_worker_set(worker, "log-target", "events", NULL));
    OK(synapsys_worker_set(worker, "log-level", "warning", NULL));
    OK(synapsys_worker_queue_messages(worker));
    CHECK(synapsys_worker_log(worker, SYNAPSYS_LOG_ERROR, "early") == SYNAPSYS_ERR_STATE);
    OK(synapsys_worker_start(worker, NULL));
    expect(SYNAPSYS_EVENT_START, 0);
    OK(synapsys_worker_log(worker, SYNAPSYS_LOG_INFO, "filtered"));
    for (int i = 0; i < 10007; i++)
        OK(synapsys_worker_log(worker, SYNAPSYS_LOG_ERROR, getenv("SYNAPSYS_CORE_TOKEN")));
    expect(SYNAPSYS_EVENT_MESSAGES, 0);
    CHECK(!is_readable(events_of(worker), 0));
    OK(synapsys_worker_shutdown(worker, SYNAPSYS_FOREVER));
    OK(synapsys_worker_next_message(worker, &event));
    CHECK(event.level == SYNAPSYS_LOG_WARNING && strstr(event.text, "messages were dropped"));
    OK(synapsys_worker_next_message(worker, &event));
    CHECK(event.kind == SYNAPSYS_EVENT_LOG && !strcmp(event.text, "[Synapsys] [redacted]"));
    while (synapsys_worker_next_message(worker, &event) == SYNAPSYS_OK) count++;
    CHECK(count == 9999);
    finish();
}

CASE(settings_can_be_listed_read_back_fixed_and_copied) {
    size_t count = 0;
    synapsys_worker *first = worker = synapsys_worker_new();
    for (const char *key; (key = synapsys_setting_key(count)); count++)
        CHECK(synapsys_worker_get(worker, key, NULL, 0) >= 0 && synapsys_setting_kind(count) > 0);
    CHECK(count > 20 && synapsys_setting_kind(count) == SYNAPSYS_ERR_ARGUMENT);
    CHECK(synapsys_setting_kind(2) == SYNAPSYS_SETTING_SECRET && value_is("core-token", ""));
    CHECK(synapsys_worker_get(worker, "colour", NULL, 0) == SYNAPSYS_ERR_CONFIG);

    setenv("SYNAPSYS_FAIL_FAST", "perhaps", 1);
    CHECK(synapsys_worker_fix_environment(worker, NULL) == SYNAPSYS_ERR_CONFIG);
    setenv("SYNAPSYS_FAIL_FAST", "Yes", 1);
    OK(synapsys_worker_fix_environment(worker, NULL));
    OK(synapsys_worker_set(worker, "request-timeout", "2m", NULL));
    unsetenv("SYNAPSYS_FAIL_FAST");
    setenv("SYNAPSYS_OUTPUT_SHARE", "1", 1);
    worker = synapsys_worker_new();
    OK(synapsys_worker_copy_settings(worker, first));
    synapsys_worker_free(first);
    OK(synapsys_worker_start(worker, NULL));
    CHECK(value_is("fail-fast", "true") && value_is("output-share", "20"));
    CHECK(value_is("request-timeout", "120000ms") && value_is("framework", "c"));
    finish();
}

CASE(a_process_can_be_removed_and_added_again) {
    worker = new_with("once", NULL, NULL);
    OK(synapsys_worker_remove(worker, "once"));
    CHECK(synapsys_worker_remove(worker, "once") == SYNAPSYS_ERR_ARGUMENT);
    OK(synapsys_worker_register(worker, "once", SYNAPSYS_ENDLESS, NULL, NULL, NULL));
    OK(synapsys_worker_start(worker, NULL));
    run = accepted(worker);
    OK(synapsys_worker_remove(worker, "once"));
    CHECK(status_has(worker, "\"removed\":true") && IS(worker, "running"));
    OK(synapsys_run_complete(run));
    UNTIL(status_has(worker, "\"processes\":[]"));
    finish();
}

static void count_call(void *count) { ++*(int *)count; }

static synapsys_result register_counted(synapsys_worker *to, synapsys_body_fn body, int *count) {
    return synapsys_worker_register_owned(to, "idle", SYNAPSYS_ENDLESS, body, count, count_call,
                                          NULL);
}

CASE(owned_user_data_is_destroyed_once_whatever_becomes_of_its_process) {
    int refused = 0, removed = 0, kept = 0;
    worker = synapsys_worker_new();
    CHECK(register_counted(NULL, until_stopped, &refused) == SYNAPSYS_ERR_ARGUMENT);
    CHECK(register_counted(worker, NULL, &refused) == SYNAPSYS_ERR_ARGUMENT);
    OK(register_counted(worker, until_stopped, &removed));
    CHECK(register_counted(worker, until_stopped, &refused) == SYNAPSYS_ERR_ARGUMENT);
    CHECK(refused == 3 && removed == 0);
    OK(synapsys_worker_remove(worker, "idle"));
    OK(register_counted(worker, until_stopped, &kept));
    OK(synapsys_worker_start(worker, NULL));
    CHECK(removed == 1 && kept == 0);
    synapsys_worker_free(worker);
    CHECK(refused == 3 && removed == 1 && kept == 1);
}
