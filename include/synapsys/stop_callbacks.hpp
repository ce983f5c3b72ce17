// Shares a run's one C stop hook among any number of callbacks.
// Include <synapsys.hpp>, not this file.

#ifndef SYNAPSYS_STOP_CALLBACKS_HPP
#define SYNAPSYS_STOP_CALLBACKS_HPP

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

#include "error.hpp"
#include "exception_text.hpp"

namespace synapsys::detail {

/// Any callable, move-only ones included.
struct Callback {
    template <class F>
    explicit Callback(F function)
        : target(std::make_shared<F>(std::move(function))),
          call([](void *f) { (*static_cast<F *>(f))(); }) {}
    std::shared_ptr<void> target;
    void (*call)(void *);
};

/// One run's callbacks. A `RunState` holds it, so it is never destroyed.
class StopCallbacks {
public:
    void open(synapsys_run *run) noexcept {
        std::lock_guard lock(mutex_);
        run_ = run;
        is_armed_ = false;
        has_called_ = false;
    }

    /// Returns false if the run has ended, so that it will never be called.
    bool add(Callback callback) {
        const void *key = callback.target.get();
        std::unique_lock lock(mutex_);
        moved_.wait(lock, [&] { return !is_disarming_; });
        synapsys_run *const run = run_;
        if (!run) return false;
        callbacks_.push_back(std::move(callback));
        if (std::exchange(is_armed_, true)) return true;
        lock.unlock();
        const synapsys_result result = synapsys_run_on_stop(run, call_all, this);
        if (result == SYNAPSYS_OK) return true;
        lock.lock();
        is_armed_ = false;
        forget(key);
        lock.unlock();
        throw_on_error(result);
        return false;
    }

    /// Waits for that callback if it is running, or is next after a stop. One that is stuck behind
    /// another, which may be waiting for this very thread, is dropped instead.
    void remove(const void *key) noexcept {
        using namespace std::chrono_literals;
        std::unique_lock lock(mutex_);
        const auto is_it = [key](const Callback &each) { return each.target.get() == key; };
        if (caller_ != std::this_thread::get_id()) {
            const bool is_due = synapsys_run_stop_requested(run_);
            while (is_due && std::any_of(callbacks_.begin(), callbacks_.end(), is_it)) {
                const auto has_moved = [&, seen = running_] { return running_ != seen; };
                if (!moved_.wait_for(lock, running_ ? 100ms : 5s, has_moved)) break;
            }
            moved_.wait(lock, [&] { return running_ != key; });
        }
        forget(key);
        if (is_armed_ && !is_disarming_ && run_ && callbacks_.empty() && !running_) disarm(lock);
    }

    /// Whether a callback has begun, so that the stop may be why the job threw.
    bool has_called() const noexcept { return has_called_; }

    /// Waits for a call in progress, and drops the callbacks that were never called.
    void close(synapsys_run *run) noexcept {
        synapsys_run_on_stop(run, nullptr, nullptr);
        std::unique_lock lock(mutex_);
        moved_.wait(lock, [&] { return !is_disarming_; });
        run_ = nullptr;
        const std::list<Callback> uncalled = std::exchange(callbacks_, {});
        lock.unlock();
    }

private:
    /// The library takes a call of the C hook to mean that the job has learned of the stop, so the
    /// hook must not outlast the callbacks. None is added meanwhile, so this waits for none.
    void disarm(std::unique_lock<std::mutex> &lock) noexcept {
        synapsys_run *const run = run_;
        is_disarming_ = true;
        lock.unlock();
        synapsys_run_on_stop(run, nullptr, nullptr);
        lock.lock();
        is_armed_ = is_disarming_ = false;
        moved_.notify_all();
    }

    void forget(const void *key) noexcept {
        callbacks_.remove_if([key](const Callback &each) { return each.target.get() == key; });
    }

    static void call_all(void *callbacks) noexcept {
        StopCallbacks &self = *static_cast<StopCallbacks *>(callbacks);
        std::unique_lock lock(self.mutex_);
        // The library keeps it valid while its hook runs, even if a callback frees it.
        synapsys_run *const run = self.run_;
        self.caller_ = std::this_thread::get_id();
        while (!self.callbacks_.empty()) {
            std::optional<Callback> next = std::move(self.callbacks_.front());
            self.callbacks_.pop_front();
            self.running_ = next->target.get();
            self.has_called_ = true;
            self.moved_.notify_all();
            lock.unlock();
            guard([&] { next->call(next->target.get()); },
                  [&](const char *why) { complain(run, why); });
            next.reset();
            lock.lock();
            self.running_ = nullptr;
        }
        self.caller_ = {};
        self.is_armed_ = false;
        self.moved_.notify_all();
    }

    static void complain(synapsys_run *run, const char *why) noexcept {
        try {
            // It is one write, so that no other thread's line lands inside it.
            const std::string line = std::string("a stop callback threw: ") + why + '\n';
            synapsys_run_write(run, SYNAPSYS_STDERR, line.data(), line.size());
        } catch (...) {
            constexpr std::string_view line = "a stop callback threw\n";
            synapsys_run_write(run, SYNAPSYS_STDERR, line.data(), line.size());
        }
    }

    std::atomic<bool> has_called_{false};
    std::mutex mutex_; ///< For all below. It is not held while a callback runs.
    std::condition_variable moved_;
    synapsys_run *run_ = nullptr;
    std::list<Callback> callbacks_;
    bool is_armed_ = false; ///< The C hook is set, or is calling the callbacks.
    bool is_disarming_ = false;
    const void *running_ = nullptr;
    std::thread::id caller_;
};

} // namespace synapsys::detail

#endif // SYNAPSYS_STOP_CALLBACKS_HPP
