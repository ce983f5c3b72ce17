// A service that had a pool and std::cout logs before it had a worker. Only `post`, the check for
// a stop in `make_thumbnails`, and `main` know of Synapsys.
#include <condition_variable>
#include <csignal>
#include <deque>
#include <functional>
#include <future>
#include <iostream>
#include <mutex>
#include <synapsys.hpp>
#include <thread>
#include <vector>

using namespace std::chrono_literals;

class Pool {
public:
    explicit Pool(int size) {
        for (int count = 0; count < size; count++) threads_.emplace_back([this] { work(); });
    }
    ~Pool() {
        for (size_t count = 0; count < threads_.size(); count++) enqueue({});
        for (std::thread &thread : threads_) thread.join();
    }

    std::future<void> post(std::function<void()> task) {
        std::packaged_task<void()> queued([task, run = synapsys::Run::current()] {
            const synapsys::Run::Scope scope(run);
            task();
        });
        std::future<void> done = queued.get_future();
        enqueue(std::move(queued));
        return done;
    }

private:
    void enqueue(std::packaged_task<void()> task) {
        const std::lock_guard lock(mutex_);
        queue_.push_back(std::move(task));
        has_tasks_.notify_one();
    }

    // An empty task ends the thread.
    void work() {
        for (;;) {
            std::unique_lock lock(mutex_);
            has_tasks_.wait(lock, [this] { return !queue_.empty(); });
            std::packaged_task<void()> task = std::move(queue_.front());
            queue_.pop_front();
            lock.unlock();
            if (!task.valid()) return;
            task();
        }
    }

    std::mutex mutex_;
    std::condition_variable has_tasks_;
    std::deque<std::packaged_task<void()>> queue_;
    std::vector<std::thread> threads_;
};

void resize(int photo) {
    std::cout << "resized photo " << photo << std::endl;
    if (photo % 4 == 0) std::cerr << "photo " << photo << " has no colour profile\n";
}

void make_thumbnails(Pool &pool) {
    int photo = 0;
    do {
        std::vector<std::future<void>> batch;
        for (int count = 0; count < 4; count++)
            batch.push_back(pool.post([number = ++photo] { resize(number); }));
        for (std::future<void> &done : batch) done.get();
    } while (!synapsys::Run::current()->wait_stop(500ms));
    std::cout << "stopped after " << photo << " photos" << std::endl;
}

volatile std::sig_atomic_t is_quitting = 0;

int main() try {
    const synapsys::CaptureStreams capture;
    Pool pool(3);
    synapsys::Worker worker;
    worker.endless("thumbnails", [&pool] { make_thumbnails(pool); });
    for (int number : {SIGINT, SIGTERM}) std::signal(number, [](int) { is_quitting = 1; });
    worker.start();
    std::cout << "the service is up" << std::endl;
    while (!is_quitting) std::this_thread::sleep_for(100ms);
} catch (const synapsys::Error &error) {
    std::cerr << error.what() << '\n';
    return 2;
}
