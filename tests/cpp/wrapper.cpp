// synapsys.hpp. test_cpp.py runs each case as C++17 and as C++20, and checks what Core got.
#include <atomic>
#include <future>
#include <sstream>
#include <synapsys.hpp>
#include <vector>

#include "../c/check.h"

using namespace std::chrono_literals;
using namespace synapsys;

static_assert(!std::is_copy_constructible_v<Worker> && std::is_nothrow_move_assignable_v<Worker>);
static_assert(!std::is_copy_constructible_v<Run> && std::is_nothrow_move_assignable_v<Run>);
static_assert(Timeout(1ns).ms() == 1 && Timeout(1.5s).ms() == 1500 && Timeout(-1s).ms() == 0);
static_assert(Timeout(std::chrono::seconds::max()).ms() == SYNAPSYS_FOREVER);

static bool has(const Worker &worker, const std::string &text) {
    return worker.status().find(text) != text.npos;
}
static bool is(const Worker &worker, const std::string &state) {
    return has(worker, "\"currentState\":\"" + state);
}

template <class F> static bool throws(synapsys_result code, std::string_view words, F call) {
    try {
        call();
    } catch (const Error &error) {
        return error.code() == code && std::string_view(error.what()).find(words) != words.npos;
    }
    return false;
}

template <class F> static void ends_as(const char *state, F body) {
    Worker worker;
    worker.progressive("once", std::move(body)).start();
    UNTIL(has(worker, "\"ackToken\":1") && is(worker, state));
}

/// `body` gets the run, and a function that returns once a shutdown has stopped it. That function
/// does not ask the run, so the job learns nothing from it.
template <class F> static void after_a_shutdown_is(const char *state, F body) {
    Worker worker;
    const auto shut_down = [&] {
        worker.request_shutdown();
        UNTIL(is(worker, "stopping"));
    };
    worker.progressive("once", [&](Run &run) { body(run, shut_down); }).start();
    CHECK(worker.wait() && worker.shutdown() && is(worker, state));
}

CASE(errors_carry_the_code_and_the_message) {
    Worker worker;
    CHECK(throws(SYNAPSYS_ERR_CONFIG, "whole seconds",
                 [&] { worker.set("heartbeat-interval", 1.5s); }));
    CHECK(
        throws(SYNAPSYS_ERR_ARGUMENT, "NUL", [&] { worker.endless(std::string_view("a\0b", 3)); }));
    CHECK(
        throws(SYNAPSYS_ERR_ARGUMENT, "already", [&] { worker.endless("a").endless("a", [] {}); }));
    CHECK(throws(SYNAPSYS_ERR_ARGUMENT, "argument", [&] { (void)worker.accept("b", 0s); }));
    Worker moved = std::move(worker);
    CHECK(throws(SYNAPSYS_ERR_ARGUMENT, "NULL", [&] { worker.endless("b", [] {}); }));
    moved.set("host", std::string_view("hostile", 4))
        .set("fail-fast", true)
        .set("request-timeout", 2min);
    for (const char *json :
         {R"("host":"host")", R"("fail-fast":true)", R"("120000ms")", R"("cpp")"})
        CHECK(has(moved, json));
}

CASE(an_exception_is_a_failure) {
    ends_as("failed", [] { throw std::runtime_error("boom"); });
}

CASE(any_exception_is_a_failure) {
    ends_as("failed", [] { throw 42; });
}

CASE(a_status_is_a_failure) {
    ends_as("failed", [status = std::make_unique<int>(3)]() mutable { return *status; });
}

CASE(streams_reach_core_and_go_bad_after_the_run) {
    std::ostringstream tee;
    std::optional<Output> kept;
    std::optional<Run> stolen;
    ends_as("idle", [&](Run &run) {
        run.out() << run.name() << ' ' << std::hex << run.id() << std::endl;
        run.err() << "oops\n";
        kept.emplace(run, Stream::out, &tee) << "both";
        stolen = std::move(run);
    });
    CHECK(kept->good() && !(*kept << "late") && tee.str() == "bothlate");
    CHECK(!stolen->write("late") && stolen->should_stop());
}

CASE(stop_callbacks_are_scoped_and_may_be_many) {
    ends_as("idle", [](Run &run) {
        std::vector<int> calls;
        {
            StopCallback gone(run, [&] { calls.push_back(0); });
        }
        {
            StopCallback first(run, [&, one = std::make_unique<int>(1)] { calls.push_back(*one); });
            StopCallback thrower(run, [] { throw std::logic_error("oops"); });
            StopCallback second(run, [&] { calls.push_back(2); });
            run.request_stop();
        }
        {
            StopCallback late(run, [&] { calls.push_back(3); });
        }
        CHECK((calls == std::vector{1, 2, 3}));
    });
}

CASE(a_stop_callback_may_destroy_its_job) {
    struct Job {
        Run run;
        std::optional<StopCallback> first, second;
    };
    Worker worker;
    worker.progressive("once").start();
    std::unique_ptr<Job> job(new Job{worker.accept().value(), {}, {}});
    synapsys_run *const handle = job->run.native_handle();
    std::promise<void> asked;
    job->first.emplace(job->run, [&job, go = asked.get_future()] {
        go.wait();
        job->run.complete();
        job.reset();
    });
    job->second.emplace(job->run, [] { CHECK(!"it was destroyed first"); });
    OK(synapsys_run_request_stop(handle));
    asked.set_value();
    UNTIL(is(worker, "idle"));
}

CASE(a_stop_callback_waits_only_for_its_own_call) {
    ends_as("idle", [](Run &run) {
        std::promise<void> entered, released;
        std::optional<StopCallback> before(std::in_place, run, [] {});
        StopCallback stuck(run, [&] { entered.set_value(), released.get_future().wait(); });
        std::optional<StopCallback> behind(std::in_place, run, [] { CHECK(!"it is gone"); });
        run.request_stop();
        entered.get_future().wait();
        before.reset();
        behind.reset();
        released.set_value();
    });
}

CASE(a_read_that_a_stop_callback_breaks_is_no_failure) {
    ends_as("idle", [](Run &run) {
        std::promise<void> closed;
        StopCallback close(run, [&] { closed.set_value(); });
        run.request_stop();
        closed.get_future().wait();
        throw std::runtime_error("the socket is closed");
    });
}

CASE(the_stop_reason_names_a_shutdown) {
    after_a_shutdown_is("failed", [](Run &run, auto shut_down) {
        shut_down();
        CHECK(run.stop_reason() == StopReason::by_shutdown);
    });
}

CASE(the_stop_reason_names_an_operator) {
    Worker worker;
    CHECK(!worker.is_connected());
    worker.endless("again").start();
    const Run run = worker.accept().value();
    CHECK(run.wait_stop() && run.stop_reason() == StopReason::by_operator);
    CHECK(worker.is_connected());
}

CASE(a_crash_can_be_reported) {
    Worker worker;
    static_assert(noexcept(worker.report_crash("")));
    worker.progressive("once").start();
    Run run = worker.accept().value();
    run.out() << "last words";
    CHECK(worker.report_crash("it crashed", 30s));
    std::_Exit(0);
}

CASE(a_job_that_polls_is_cut_short) {
    after_a_shutdown_is("failed", [](Run &run, auto shut_down) {
        shut_down();
        CHECK(run.should_stop());
    });
}

CASE(a_job_whose_callback_is_called_is_cut_short) {
    after_a_shutdown_is("failed", [](Run &run, auto shut_down) {
        {
            StopCallback gone(run, [] {});
        }
        std::promise<void> called;
        StopCallback callback(run, [&] { called.set_value(); });
        shut_down();
        called.get_future().wait();
    });
}

CASE(the_wrappers_own_polls_and_hook_tell_the_job_nothing) {
    after_a_shutdown_is("idle", [](Run &run, auto shut_down) {
        {
            StopCallback gone(run, [] { CHECK(!"it is gone"); });
        }
        CHECK(!run.should_stop());
        shut_down();
        run.complete();
    });
}

CASE(a_host_run_job_that_never_looks_has_finished) {
    Worker worker;
    worker.progressive("once").start();
    Run run = worker.accept().value();
    worker.request_shutdown();
    UNTIL(is(worker, "stopping"));
    run.complete();
    CHECK(worker.shutdown() && is(worker, "idle"));
}

CASE(stop_callbacks_may_come_and_go_on_many_threads) {
    ends_as("idle", [](Run &run) {
        const auto churn = [&] {
            while (!run.should_stop()) StopCallback brief(run, [] {});
            std::promise<void> called;
            StopCallback last(run, [&] { called.set_value(); });
            called.get_future().wait();
        };
        std::thread first(churn), second(churn);
        for (int turn = 0; turn < 1000; turn++) StopCallback brief(run, [] {});
        run.request_stop();
        first.join(), second.join();
    });
}

// test_cpp.py holds the extra beat's answer back.
CASE(an_event_loop_is_told_when_to_begin) {
    Worker worker;
    worker.set("heartbeat-interval", 1h).progressive("once").progressive("once-more").start();
    std::vector<Run> runs;
    for (size_t begun = 0; begun < 2;) {
        const Event event = worker.next_event().value();
        if (event.kind == Event::Kind::start) {
            runs.push_back(worker.accept(event.text, 0s).value());
            CHECK(!runs.back().wait_to_begin(0s));
        } else if (event.kind == Event::Kind::begin) {
            Run &run = runs.at(runs[0].name() == event.text ? 0 : 1);
            CHECK(run.wait_to_begin(0s));
            run.complete();
            begun++;
        }
    }
}

CASE(a_life_need_not_block) {
    Worker worker;
    worker.endless("gone", [] {}).remove("gone");
    worker.begin_start();
    CHECK(worker.next_event()->kind == Event::Kind::started);
    worker.begin_shutdown();
    CHECK(worker.next_event()->kind == Event::Kind::shutdown);
    const Event last = worker.next_event().value();
    CHECK(last.kind == Event::Kind::finished && last.result() == SYNAPSYS_OK);
}

CASE(host_run_processes_suit_an_event_loop) {
    Worker worker;
    worker.progressive("once").progressive("once-dropped").start();
#ifdef _WIN32
    CHECK(is_readable(worker.event_handle(), PATIENCE_MS));
    CHECK(throws(SYNAPSYS_ERR_UNSUPPORTED, "this platform", [&] { worker.event_fd(); }));
#else
    CHECK(is_readable(worker.event_fd(), PATIENCE_MS));
    CHECK(throws(SYNAPSYS_ERR_UNSUPPORTED, "this platform", [&] { worker.event_handle(); }));
#endif
    const Event event = worker.next_event(0s).value();
    CHECK(event.kind == Event::Kind::start && event.text == "once");
    Run run = worker.accept("once-dropped").value();
    run = worker.accept(event.text, 0s).value();
    CHECK(is(worker, "failed") && !worker.accept(0s) && !worker.wait(0s));

    CHECK(run.wait_to_begin());
    StopCallback finish(run, [&] { run.complete(); });
    worker.request_shutdown();
    CHECK(worker.wait() && worker.shutdown() && !worker.accept() && !run.write("late"));
    CHECK(throws(SYNAPSYS_ERR_STATE, "state", [&] { run.fail("again"); }));
}

CASE(a_body_that_outlives_its_worker_neither_dangles_nor_leaks) {
    std::promise<void> release;
    auto capture = std::make_shared<std::string>(100, 'x');
    const std::weak_ptr<std::string> watched = capture;
    {
        Worker worker;
        worker.set("shutdown-timeout", 10ms);
        worker.set_logger([capture](LogLevel, std::string_view) { throw *capture; });
        worker.endless("once", [text = std::move(capture), go = release.get_future()](Run &run) {
            go.wait();
            run.out() << *text;
            CHECK(run.should_stop() && run.name() == "once");
        });
        worker.start();
        UNTIL(is(worker, "running"));
    }
    CHECK(!watched.expired());
    release.set_value();
    UNTIL(watched.expired() && thread_count() == 1);
}

CASE(a_body_is_destroyed_when_it_is_removed_or_refused_or_its_worker_goes) {
    const auto capture = std::make_shared<int>();
    {
        Worker worker;
        worker.progressive("once", [capture] {}).progressive("kept", [capture] {}).start();
        UNTIL(has(worker, "\"result\":\"finished\""));
        CHECK(throws(SYNAPSYS_ERR_ARGUMENT, "already",
                     [&] { worker.progressive("kept", [capture] {}); }));
        CHECK(capture.use_count() == 3);
        worker.remove("once");
        UNTIL(capture.use_count() == 2);
    }
    CHECK(capture.use_count() == 1);
}

CASE(a_removed_body_lasts_until_its_run_has_ended) {
    std::promise<void> release;
    const auto first = std::make_shared<int>(), second = std::make_shared<int>();
    Worker worker;
    worker.progressive("once", [first, go = release.get_future()] { go.wait(); }).start();
    UNTIL(is(worker, "running"));
    worker.remove("once");
    worker.progressive("once", [second] {});
    CHECK(first.use_count() == 2);
    release.set_value();
    UNTIL(first.use_count() == 1);
    CHECK(second.use_count() == 2);
}

#if __cplusplus >= 202002L
CASE(cpp20_a_job_with_a_token_is_cut_short) {
    after_a_shutdown_is("failed", [](Run &run, auto shut_down) {
        const std::stop_token token = run.stop_token();
        shut_down();
        UNTIL(token.stop_requested());
    });
}

CASE(cpp20_stop_token) {
    std::stop_token outlasting;
    ends_as("idle", [&](Run &run) { CHECK(!(outlasting = run.stop_token()).stop_requested()); });
    CHECK(outlasting.stop_requested());
    ends_as("idle", [](Run &run) {
        std::promise<void> stopped;
        std::stop_callback callback(run.stop_token(), [&] { stopped.set_value(); });
        StopCallback beside(run, [] {});
        run.request_stop();
        stopped.get_future().wait();
        CHECK(run.stop_token().stop_requested());
    });
}
#endif
