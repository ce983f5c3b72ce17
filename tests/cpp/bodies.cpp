// What a body may take, and what becomes of how it ends, through Rehearsal.
#include <future>
#include <synapsys.hpp>
#include <system_error>

#include "../c/check.h"

using namespace std::chrono_literals;
using namespace synapsys;

namespace shop {
struct OutOfStock : std::runtime_error {
    using std::runtime_error::runtime_error;
};
template <class T> struct Code {};
} // namespace shop

static bool is(const Rehearsal::Outcome &outcome, State state, const std::string &output) {
    if (outcome.output != output) fprintf(stderr, "the output was: %s", outcome.output.c_str());
    return outcome.state == state && outcome.output == output;
}

template <class F> static bool fails_with(const std::string &line, F body) {
    return is(Rehearsal(std::move(body)).wait(), State::failed, line + '\n');
}

static void ticker(Run &run) {
    do run.out() << "tick\n";
    while (!run.wait_stop(1h));
}

// docs/cpp.md shows this.
CASE(a_job_can_be_unit_tested) {
    synapsys::Rehearsal job(ticker);
    CHECK(job.wait_for_output("tick"));
    const auto [state, output] = job.stop();
    CHECK(state == synapsys::State::idle && output == "tick\n");
}

CASE(a_rehearsal_gives_the_state_and_the_output) {
    std::promise<void> release;
    Rehearsal job([go = release.get_future()](Run &run) {
        CHECK(run.stop_reason() == StopReason::none);
        run.out() << "ready\n";
        run.wait_stop();
        CHECK(run.stop_reason() == StopReason::by_operator);
        go.wait();
        run.err() << "bye";
    });
    CHECK(job.wait_for_output("ready") && !job.wait_for_output("bye", 1ms));
    CHECK(is(job.wait(0s), State::running, "ready\n"));
    CHECK(is(job.stop(0s), State::stopping, "ready\n"));
    release.set_value();
    CHECK(is(job.stop(), State::idle, "ready\nbye\n") && !job.wait_for_output("more", forever));
    CHECK(fails_with("the body returned 3", [] { return 3; }));
}

CASE(a_rehearsal_stops_its_body_and_then_destroys_it) {
    const auto has_returned = std::make_shared<bool>(false);
    {
        const Rehearsal job([has_returned](Run &run) { *has_returned = run.wait_stop(); });
    }
    CHECK(*has_returned && has_returned.use_count() == 1);
}

CASE(a_failures_line_has_the_type) {
    CHECK(fails_with("shop::OutOfStock: no tea", [] { throw shop::OutOfStock("no tea"); }));
    CHECK(fails_with("std::logic_error", [] { throw std::logic_error(""); }));
    CHECK(fails_with("const char *: text", [] { throw "text"; }));
    CHECK(fails_with("std::string: text", [] { throw std::string("text"); }));
    CHECK(fails_with("shop::Code<int>: not a std::exception", [] { throw shop::Code<int>(); }));
    CHECK(fails_with("so far\nint: not a std::exception", [](Run &run) {
        run.err() << "so far";
        throw 42;
    }));
}

template <class F, class Outer> static void wrap_in(F work, Outer outer) {
    try {
        work();
    } catch (...) {
        std::throw_with_nested(outer);
    }
}

CASE(a_failures_line_has_every_cause) {
    const auto inner = [] { throw std::out_of_range("shelf 9"); };
    const auto middle = [=] { wrap_in(inner, shop::Code<int>()); };
    CHECK(fails_with("shop::OutOfStock: no tea; caused by shop::Code<int>: not a std::exception; "
                     "caused by std::out_of_range: shelf 9",
                     [=] { wrap_in(middle, shop::OutOfStock("no tea")); }));
    CHECK(fails_with("std::logic_error: alone",
                     [] { std::throw_with_nested(std::logic_error("alone")); }));
}

CASE(an_exception_that_a_stop_callback_caused_is_no_failure) {
    Rehearsal job([](Run &run) {
        std::promise<int> socket;
        std::future<int> reply = socket.get_future();
        const StopCallback close(run, [&] {
            socket.set_exception(std::make_exception_ptr(std::runtime_error("closed")));
        });
        reply.get();
    });
    CHECK(is(job.stop(), State::idle, "std::runtime_error: closed\n"));
}

CASE(an_exception_with_no_callback_called_is_a_failure) {
    CHECK(fails_with("std::runtime_error: no stop", [](Run &run) {
        const StopCallback uncalled(run, [] {});
        throw std::runtime_error("no stop");
    }));
    CHECK(fails_with("std::runtime_error: no callback", [](Run &run) {
        run.request_stop();
        throw std::runtime_error("no callback");
    }));
}

#if __cplusplus >= 202002L
CASE(cpp20_a_body_may_take_a_token) {
    Rehearsal alone([](std::stop_token token) { UNTIL(token.stop_requested()); });
    Rehearsal last([](Run &run, const std::stop_token &token) {
        UNTIL(token.stop_requested());
        run.out() << "last\n";
    });
    Rehearsal first([](std::stop_token token, Run &) {
        UNTIL(token.stop_requested());
        return 4;
    });
    CHECK(is(alone.stop(), State::idle, "") && is(last.stop(), State::idle, "last\n"));
    CHECK(is(first.stop(), State::failed, "the body returned 4\n"));
}

CASE(cpp20_a_tokens_callback_may_cause_an_exception) {
    Rehearsal job([](std::stop_token token) {
        std::promise<void> closed;
        const std::stop_callback close(token, [&] { closed.set_value(); });
        closed.get_future().wait();
        throw std::runtime_error("closed");
    });
    CHECK(is(job.stop(), State::idle, "std::runtime_error: closed\n"));
    CHECK(fails_with("std::runtime_error: no stop",
                     [](std::stop_token) { throw std::runtime_error("no stop"); }));
}
#endif
