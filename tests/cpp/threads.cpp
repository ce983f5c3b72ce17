// A run on threads other than its body's: helpers, pools, and whatever outlasts it.
#include <atomic>
#include <future>
#include <map>
#include <sstream>
#include <synapsys.hpp>
#include <vector>

#include "../c/check.h"

using namespace std::chrono_literals;
using namespace synapsys;

static std::vector<std::string> lines_of(const std::string &output) {
    std::vector<std::string> lines;
    std::istringstream all(output);
    for (std::string line; std::getline(all, line);) lines.push_back(line);
    return lines;
}

template <class F> static void on_another_thread(F work) { std::thread(std::move(work)).join(); }

CASE(a_helper_may_write_as_the_body_returns) {
    std::vector<std::thread> helpers;
    std::atomic<int> writing{0};
    {
        Worker worker;
        worker.progressive("once", [&](Run &run) {
            for (int count = 0; count < 3; count++)
                helpers.emplace_back([&run, &writing, &err = run.err()] {
                    writing++;
                    while (!run.should_stop()) run.out() << run.name() << ' ' << 1 << '\n';
                    while (err << "late\n") {}
                });
            UNTIL(writing == 3);
        });
        worker.start();
        UNTIL(status_has(worker.native_handle(), "\"result\":\"finished\""));
    }
    for (std::thread &helper : helpers) helper.join();
}

CASE(a_reference_that_outlasts_the_body_finds_an_ended_run) {
    Run *late = nullptr;
    std::ostream *out = nullptr;
    const int descriptors = descriptor_count();
    Rehearsal([&](Run &run) {
        late = &run;
        out = &run.out();
#ifndef _WIN32
        run.stop_fd();
#endif
    }).wait();
    UNTIL(!late->native_handle() && descriptor_count() == descriptors);
    CHECK(late->should_stop() && late->wait_stop() && late->name() == "rehearsal");
    CHECK(!late->write("late\n") && !(*out << "late\n") && !(Output(*late) << "late\n"));
    late->request_stop();
    const StopCallback never(*late, [] { CHECK(!"the run has ended"); });
    const Run::Scope scope(*late);
    CHECK(Run::current()->should_stop());
}

CASE(later_runs_get_fresh_streams_and_none_of_a_late_helpers_text) {
    Run *late = nullptr;
    Rehearsal([&](Run &run) { late = &run; }).wait();
    std::map<Run *, int> uses;
    for (int count = 0; count < 1300; count++) {
        Rehearsal job([&](Run &run) {
            uses[&run]++;
            late->out() << "late\n";
            run.out() << 255 << '\n' << std::hex;
            run.out().setstate(std::ios::failbit);
        });
        CHECK(job.wait().output == "255\n");
    }
    CHECK(uses.size() < 1100 && !uses.count(late));
}

CASE(threads_that_share_a_stream_keep_their_lines_apart) {
    Rehearsal job([](Run &run) {
        std::vector<std::thread> helpers;
        for (char letter : {'a', 'b', 'c', 'd'})
            helpers.emplace_back([&run, letter] {
                for (int count = 0; count < 500; count++) {
                    run.out() << letter << ' ' << count;
                    std::this_thread::yield();
                    run.write(" end");
                    run.out() << '\r' << std::endl;
                }
            });
        for (std::thread &helper : helpers) helper.join();
    });
    std::map<char, int> counts;
    for (const std::string &line : lines_of(job.wait(forever).output))
        CHECK(line == line[0] + (" " + std::to_string(counts[line[0]]++)) + " end");
    CHECK((counts == std::map<char, int>{{'a', 500}, {'b', 500}, {'c', 500}, {'d', 500}}));
}

CASE(unfinished_lines_arrive_whole) {
    Rehearsal job([](Run &run) {
        run.out() << "\r10%" << "\r50%";
        on_another_thread([&] { run.out() << "first"; });
        on_another_thread([&] { run.out() << "second\n"; });
        run.out() << "\r100%\n" << "spinner |" << "\b/" << "\bdone\n";
        for (int count = 0; count < 1000; count++) run.out() << std::string(1000, 'x');
        on_another_thread([&] { run.out() << "third\n"; });
        run.out() << "\nlast";
    });
    const std::string cut = std::string(16000 - 9, 'x') + "... [cut]\n";
    CHECK(job.wait().output == "second\n100%\nspinner done\nthird\n" + cut + "first\nlast\n");
}

CASE(scopes_nest_and_restore) {
    CHECK(!Run::current() && Run::current() == nullptr);
    CHECK(!Run::current()->should_stop() && !Run::current()->wait_stop(1ms));
    std::promise<Run::Handle> first, second;
    Rehearsal one([&](Run &run) { first.set_value(Run::current()), run.wait_stop(); });
    Rehearsal two([&](Run &run) { second.set_value(run), run.wait_stop(); });
    const Run::Handle outer = first.get_future().get(), inner = second.get_future().get();
    {
        const Run::Scope scope(outer);
        Run::current()->out() << "a";
        {
            const Run::Scope same(*outer), other(inner);
            CHECK(Run::current() == inner && synapsys_run_current() == inner->native_handle());
            Run::current()->out() << "unfinished";
            const Run::Scope none(nullptr);
            CHECK(!Run::current() && !synapsys_run_current());
        }
        CHECK(two.wait(0s).output == "unfinished\n" && Run::current() == outer);
        Run::current()->out() << "b\n";
    }
    CHECK(!Run::current() && !synapsys_run_current() && one.stop().output == "ab\n");
}

CASE(a_task_may_leave_its_queue_after_the_run_and_the_worker) {
    std::promise<Run::Handle> queue;
    Run::Handle queued;
    {
        Worker worker;
        worker.progressive("once", [&] { queue.set_value(Run::current()); }).start();
        queued = queue.get_future().get();
        UNTIL(IS(worker.native_handle(), "idle"));
    }
    on_another_thread([run = queued] {
        const Run::Scope scope(run);
        CHECK(Run::current() == run && run->should_stop() && run->name() == "once");
        CHECK(run->stop_reason() == StopReason::none && !(run->out() << "late\n"));
    });
}

CASE(a_handle_does_not_keep_a_host_run_going) {
    Worker worker;
    worker.progressive("once").start();
    Run::Handle handle;
    {
        Run run = worker.accept().value();
        handle = run;
        Run moved = std::move(run);
        const Run::Scope scope(handle);
        Run::current()->out() << "unfinished";
        Run::current()->complete();
    }
    UNTIL(IS(worker.native_handle(), "idle"));
    CHECK(handle->should_stop() && !handle->write("late\n"));
}

CASE(a_stop_callback_has_the_current_run) {
    Rehearsal job([](Run &run) {
        const StopCallback callback(run, [&] { CHECK(Run::current() == &run); });
        run.wait_stop();
    });
    CHECK(job.stop().state == State::idle);
}

CASE(a_run_from_the_c_api_can_be_current) {
    synapsys_run *const handle = synapsys_run_rehearse("from C");
    OK(synapsys_run_set_current(handle));
    Run *const run = Run::current();
    run->out() << run->name() << ", unfinished";
    CHECK(Run::current() == run && run->native_handle() == handle);
    try {
        const StopCallback refused(*run, [] {});
        CHECK(!"it would replace the hook of the C code");
    } catch (const Error &error) {
        CHECK(error.code() == SYNAPSYS_ERR_STATE);
    }
    OK(synapsys_run_complete(handle));
    char output[64];
    CHECK(synapsys_run_rehearsal_output(handle, output, sizeof output) > 0);
    CHECK(std::string(output) == "from C, unfinished\n");
    synapsys_run_free(handle);
    CHECK(Run::current()->should_stop());
}
