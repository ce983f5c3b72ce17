// CaptureStreams. test_cpp.py checks what each case prints.
#include <iomanip>
#include <set>
#include <sstream>
#include <synapsys.hpp>
#include <vector>

#include "../c/check.h"

using namespace synapsys;

template <class F> static std::string output_of_job(F body) {
    const Rehearsal::Outcome outcome = Rehearsal(std::move(body)).wait(forever);
    CHECK(outcome.state == State::idle);
    return outcome.output;
}

/// The order in which these come out shows every buffer and every flush.
static void print_in_every_way() {
    std::cout << "cout " << std::setw(4) << 1 << '\n';
    std::printf("printf\n");
    std::clog << "clog\n";
    CHECK(write(1, "write\n", 6) == 6);
    std::cerr << "cerr" << std::endl;
    std::cout.put('p').write("ut\n", 3);
    CHECK(write(2, "write again\n", 12) == 12);
    std::cout << "unfinished";
}
static const std::string from_streams = "cout    1\nclog\ncerr\nput\nunfinished\n";

CASE(synced_uncaptured) { CHECK(output_of_job(print_in_every_way).empty()); }

CASE(synced_captured) {
    const CaptureStreams capture;
    CHECK(output_of_job(print_in_every_way) == from_streams);
}

CASE(unsynced_uncaptured) {
    std::ios::sync_with_stdio(false);
    CHECK(output_of_job(print_in_every_way).empty());
}

CASE(unsynced_captured) {
    std::ios::sync_with_stdio(false);
    const CaptureStreams capture;
    CHECK(output_of_job(print_in_every_way) == from_streams);
}

CASE(unsynced_once_captured) {
    const CaptureStreams capture;
    std::ios::sync_with_stdio(false);
    CHECK(output_of_job(print_in_every_way) == from_streams);
}

CASE(core_gets_cout_as_info_and_the_others_as_errors) {
    const CaptureStreams capture;
    Worker worker;
    worker.progressive("once", print_in_every_way).start();
    std::cout << "no run's\n";
    UNTIL(status_has(worker.native_handle(), "\"result\":\"finished\""));
}

CASE(the_run_gets_text_once) {
    const CaptureStreams capture, nested;
#ifdef __GLIBC__
    CHECK(capture_stdio());
#else
    CHECK(!capture_stdio());
#endif
    const std::string output = output_of_job([](Run &run) {
        std::cout << "cout" << std::endl;
        run.out() << "out\n";
        Output(run, Stream::out, &std::cout) << "tee" << std::endl;
        synapsys_run_printf(run.native_handle(), "run_printf\n");
#ifdef __GLIBC__
        std::cout << "pr";
        std::printf("int");
        std::cout << "f\n";
#else
        synapsys_run_printf(run.native_handle(), "printf\n");
#endif
    });
    CHECK(output == "cout\nout\ntee\nrun_printf\nprintf\n");
}

CASE(threads_lines_reach_their_own_runs_unmixed) {
    const CaptureStreams capture;
    const auto body = [](Run &run) {
        std::vector<std::thread> pool;
        for (int thread = 0; thread < 3; thread++)
            pool.emplace_back([&run, thread] {
                const Run::Scope scope(run);
                for (int count = 0; count < 200; count++) {
                    std::cout << run.name() << ' ' << thread << std::flush;
                    std::this_thread::yield();
                    std::cout << ' ' << count << '\n';
                }
            });
        for (std::thread &thread : pool) thread.join();
    };
    Rehearsal one(body, "one"), two(body, "two");
    for (const std::string name : {"one", "two"}) {
        std::multiset<std::string> lines, expected;
        std::istringstream output((name == "one" ? one : two).wait(forever).output);
        for (std::string line; std::getline(output, line);) lines.insert(line);
        for (int each = 0; each < 600; each++)
            expected.insert(name + ' ' + std::to_string(each % 3) + ' ' + std::to_string(each / 3));
        CHECK(lines == expected);
    }
}

CASE(the_programs_own_buffers_and_states_are_kept) {
    std::ostringstream file, later;
    std::streambuf *const out = std::cout.rdbuf(file.rdbuf());
    std::streambuf *const log = std::clog.rdbuf(nullptr), *const err = std::cerr.rdbuf();
    std::cerr.setstate(std::ios::failbit);
    const auto print = [] {
        std::cout << "shown\n";
        std::cerr << "hidden\n";
        std::clog << "hidden\n";
    };
    {
        const CaptureStreams capture;
        { const CaptureStreams nested; }
        CHECK(output_of_job(print) == "shown\n" && std::cout.tellp() == 6);
    }
    CHECK(std::cout.rdbuf() == file.rdbuf() && std::cerr.rdbuf() == err && std::cerr.fail());
    CHECK(output_of_job(print).empty() && file.str() == "shown\nshown\n");

    std::streambuf *saved;
    {
        const CaptureStreams capture;
        saved = std::cout.rdbuf(later.rdbuf());
    }
    CHECK(std::cout.rdbuf(saved) == later.rdbuf());
    CHECK(output_of_job(print).empty() && file.str() == "shown\nshown\nshown\n");
    std::cout.rdbuf(out);
    std::clog.rdbuf(log);
}
