// What all the C++ objects for one run share, and how long it lasts.
// Include <synapsys.hpp>, not this file.

#ifndef SYNAPSYS_RUN_STATE_HPP
#define SYNAPSYS_RUN_STATE_HPP

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <ostream>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "stop_callbacks.hpp"

namespace synapsys {

class Run;

namespace detail {

/// Whose code began a run, and will end it.
enum class Owner { cpp, c };

/// It is never freed, only used again much later. A thread that still holds a body's `Run &`, or
/// its `out()`, after the run therefore finds an ended run and not freed memory.
struct RunState {
    /// The number of `SharedRun`s. The last of them releases `handle`.
    std::atomic<long> users{0};
    /// Something reached it with no users left, so it must not be used again yet.
    std::atomic<bool> was_used_late{false};

    synapsys_run *handle = nullptr;
    Owner owner = Owner::cpp;
    std::string name;
    std::int64_t id = 0;
    /// What bodies and handles borrow. It is made once.
    Run *borrowed = nullptr;
    StopCallbacks callbacks;

    std::mutex extras_mutex;             ///< For the two below, which are made on first use.
    std::optional<Callback> stop_source; ///< Type-erased, so that C++17 and C++20 code can mix.
    std::unique_ptr<std::ostream> streams[2];

    /// The innermost `Run::Scope` of a thread.
    struct InScope {
        RunState *state;
        synapsys_run *handle;
    };
    static InScope &in_scope() noexcept {
        thread_local InScope innermost{};
        return innermost;
    }

    bool has_token() noexcept {
        std::lock_guard lock(extras_mutex);
        return stop_source.has_value();
    }

    /// The end of a run stops its token too, so that whatever watches it wakes.
    void stop_the_token() noexcept {
        std::unique_lock lock(extras_mutex);
        const std::optional<Callback> stop = stop_source;
        lock.unlock();
        if (stop) stop->call(stop->target.get());
    }

    /// The job is done. Call it before the library hears so.
    void close() noexcept {
        callbacks.close(handle);
        stop_the_token();
    }
};

/// Keeps a state, and its C handle, for one run. It takes no lock until it is the last.
class SharedRun {
public:
    SharedRun() noexcept = default;
    /// It is empty for null, and for a state that has no users left.
    explicit SharedRun(RunState *state) noexcept {
        if (!state) return;
        long users = state->users;
        while (users > 0 && !state->users.compare_exchange_weak(users, users + 1)) {}
        if (users > 0) state_ = state;
        else state->was_used_late = true;
    }
    SharedRun(const SharedRun &other) noexcept : SharedRun(other.state_) {}
    SharedRun(SharedRun &&other) noexcept : state_(std::exchange(other.state_, nullptr)) {}
    SharedRun &operator=(SharedRun other) noexcept {
        std::swap(state_, other.state_);
        return *this;
    }
    inline ~SharedRun();

    explicit operator bool() const noexcept { return state_ != nullptr; }
    RunState *get() const noexcept { return state_; }
    RunState *operator->() const noexcept { return state_; }
    synapsys_run *handle() const noexcept { return state_ ? state_->handle : nullptr; }

private:
    friend class RunStates;
    RunState *state_ = nullptr;
};

/// Every state there is: those in use, by their C handles, and those that wait to be used again.
class RunStates {
public:
    /// It is never destroyed, since a run may outlast `main`.
    static RunStates &get() {
        static RunStates *const states = new RunStates;
        return *states;
    }

    SharedRun find(synapsys_run *handle) {
        std::lock_guard lock(mutex_);
        const auto found = in_use_.find(handle);
        return SharedRun(found == in_use_.end() ? nullptr : found->second);
    }

    /// `prepare` gets the state before any other thread can find it.
    template <class F> SharedRun open(synapsys_run *handle, Owner owner, F prepare) {
        std::lock_guard lock(mutex_);
        RunState &state = next_free();
        prepare(state);
        state.name = synapsys_run_name(handle);
        in_use_[handle] = &state;
        retired_.pop_front();
        state.handle = synapsys_run_retain(handle);
        state.owner = owner;
        state.id = synapsys_run_id(handle);
        state.callbacks.open(handle);
        state.users = 1;
        SharedRun first;
        first.state_ = &state;
        return first;
    }

    /// C code does not say when its run ends, so each call lets go of those that have.
    void keep_until_ended(const SharedRun &run) {
        std::vector<SharedRun> earlier;
        std::lock_guard lock(mutex_);
        std::vector<SharedRun> live{run};
        for (const SharedRun &each : of_c_code_)
            if (synapsys_run_write(each.handle(), SYNAPSYS_STDOUT, nullptr, 0) == SYNAPSYS_OK)
                live.push_back(each);
        // `earlier` is destroyed after the lock, which `retire` needs.
        earlier = std::exchange(of_c_code_, std::move(live));
    }

    void retire(RunState &state) noexcept {
        synapsys_run *const handle = state.handle;
        state.stop_source.reset();
        {
            std::lock_guard lock(mutex_);
            const auto found = in_use_.find(handle);
            if (found != in_use_.end() && found->second == &state) in_use_.erase(found);
            try {
                retired_.push_back(&state);
            } catch (...) {
                // With no memory left, it is merely never used again.
            }
        }
        synapsys_run_release(handle);
    }

private:
    /// A state is used again only when so many have been retired since anything last reached it.
    static constexpr size_t kept_unused = 1024;

    /// It leaves the state at the front of `retired_`, so that an exception loses nothing.
    RunState &next_free() {
        if (retired_.size() > kept_unused) {
            RunState *const oldest = retired_.front();
            if (!oldest->was_used_late.exchange(false)) return *oldest;
            retired_.push_back(oldest);
            retired_.pop_front();
            if (!retired_.front()->was_used_late) return *retired_.front();
        }
        auto made = std::make_unique<RunState>();
        retired_.push_front(made.get());
        return *made.release();
    }

    std::mutex mutex_;
    std::unordered_map<synapsys_run *, RunState *> in_use_;
    std::deque<RunState *> retired_;
    std::vector<SharedRun> of_c_code_;
};

inline SharedRun::~SharedRun() {
    if (state_ && --state_->users == 0) RunStates::get().retire(*state_);
}

} // namespace detail
} // namespace synapsys

#endif // SYNAPSYS_RUN_STATE_HPP
