#include <csignal>
#include <iostream>
#include <synapsys.hpp>

using namespace std::chrono_literals;

// Takes SIGINT and SIGTERM while it lives. Blocking them would block them in child programs too.
struct QuitOnSignal {
    static inline synapsys::Worker *worker;
    explicit QuitOnSignal(synapsys::Worker &ours) {
        worker = &ours;
        for (int number : {SIGINT, SIGTERM})
            std::signal(number, [](int) { worker->request_shutdown(); });
    }
    ~QuitOnSignal() {
        for (int number : {SIGINT, SIGTERM}) std::signal(number, [](int) {});
    }
};

int main() try {
    synapsys::Worker worker;
    worker.endless("ticker", [](synapsys::Run &run) {
        while (!run.wait_stop(500ms)) run.out() << "tick\n";
    });
    worker.progressive("report", [pages = 3](synapsys::Run &run) {
        for (int page = 1; page <= pages && !run.should_stop(); page++)
            run.out() << "page " << page << " of " << pages << '\n';
    });
    const QuitOnSignal quit(worker);
    worker.start();
    worker.wait();
} catch (const synapsys::Error &error) {
    std::cerr << error.what() << '\n';
    return 2;
}
