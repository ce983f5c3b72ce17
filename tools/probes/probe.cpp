// The probe in C++. README.md describes it.
#include <csignal>
#include <fcntl.h>
#include <iomanip>
#include <iostream>
#include <synapsys.hpp>
#include <thread>

using namespace std::chrono_literals;
using synapsys::Run;

namespace {

int events;

void note(const char *kind, const char *name) {
    const std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
    dprintf(events, "%s %s %.6f\n", kind, name, now.count());
}

int count(const char *variable) {
    const char *text = std::getenv(variable);
    return text ? std::atoi(text) : 0;
}

void loop(Run &run) {
    note("start", "loop");
    run.wait_stop();
    note("end", "loop");
}

void add_processes(synapsys::Worker &worker) {
    worker.endless("loop", loop);
    worker.endless("slow", [](Run &run) {
        note("start", "slow");
        const synapsys::StopCallback told(run, [] { note("stop", "slow"); });
        run.wait_stop();
        std::this_thread::sleep_for(3500ms);
        note("end", "slow");
    });
    worker.endless("deaf", [] { std::this_thread::sleep_for(1min); });
    worker.progressive("job", [](Run &run) {
        synapsys::Output(run, synapsys::Stream::out, &std::cout) << "hello from job" << std::endl;
        note("start", "job");
    });
    worker.progressive("long", [](Run &run) { run.wait_stop(1min); });
    worker.progressive("crash", [] {
        note("start", "crash");
        throw std::runtime_error("boom");
    });
    worker.progressive("chatty", [lines = count("PROBE_LINES")](Run &run) {
        synapsys::Output out(run, synapsys::Stream::out, &std::cout);
        const std::string padding = ' ' + std::string(90, 'x') + '\n';
        note("start", "chatty");
        for (int line = 0; line < lines; line++)
            out << std::setfill('0') << std::setw(9) << line << padding;
        note("end", "chatty");
    });
    for (int number = 0, idle = count("PROBE_IDLE"); number < idle; number++)
        worker.endless("idle-" + std::to_string(number), loop);
}

} // namespace

int main() try {
    sigset_t terminate;
    sigemptyset(&terminate), sigaddset(&terminate, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &terminate, nullptr);
    const char *path = std::getenv("PROBE_EVENTS");
    events = open(path ? path : "/dev/null", O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);

    synapsys::Worker worker;
    add_processes(worker);
    worker.start();
    note("ready", "worker");
    int number;
    sigwait(&terminate, &number);
} catch (const synapsys::Error &error) {
    std::cerr << error.what() << '\n';
    return 2;
}
