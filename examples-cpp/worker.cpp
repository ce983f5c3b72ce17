#include <csignal>
#include <iostream>
#include <synapsys.hpp>

using namespace std::chrono_literals;

int main() try {
    // Blocked before any thread exists, so that only sigwait takes them.
    sigset_t quit;
    sigemptyset(&quit), sigaddset(&quit, SIGINT), sigaddset(&quit, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &quit, nullptr);

    synapsys::Worker worker;
    worker.endless("ticker", [](synapsys::Run &run) {
        while (!run.wait_stop(500ms)) run.out() << "tick\n";
    });
    worker.progressive("report", [pages = 3](synapsys::Run &run) {
        for (int page = 1; page <= pages && !run.should_stop(); page++)
            run.out() << "page " << page << " of " << pages << '\n';
    });
    worker.start();

    int number;
    sigwait(&quit, &number);
} catch (const synapsys::Error &error) {
    std::cerr << error.what() << '\n';
    return 2;
}
