// One execution of a process, and the ways to hand it to other threads.
// Include <synapsys.hpp>, not this file.

#ifndef SYNAPSYS_RUN_HPP
#define SYNAPSYS_RUN_HPP

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <ostream>
#include <string>
#include <string_view>
#include <utility>

#include "error.hpp"
#include "run_state.hpp"
#include "stream_buffers.hpp"
#include "types.hpp"

// MSVC leaves __cplusplus at 199711 unless it is told otherwise.
#if (__cplusplus >= 202002L || (defined(_MSVC_LANG) && _MSVC_LANG >= 202002L)) && __has_include(<stop_token>)
#include <stop_token>
#endif

namespace synapsys {
namespace detail {
struct Body;
}

/// One execution of a process. A body borrows its Run. One from `Worker::accept` is the caller's:
/// report it with `complete` or `fail`, or it has failed when it is destroyed.
///
/// Give a `Handle` to any thread that may outlast the body. One that has only the body's `Run &` or
/// `out()` finds an ended run too; but once 1,024 more runs have ended with no use of it, that may
/// stand for a newer run.
class Run {
public:
    class Handle;
    class Scope;

    /// The run whose body, stop callback or `Scope` this thread is in. It may be empty.
    static inline Handle current();

    /// A borrowed Run is left as it was, since other threads may be using it.
    Run(Run &&other) noexcept : state_(other.state_), kept_(other.state_) {
        if (other.is_borrowed()) return;
        is_owner_ = std::exchange(other.is_owner_, false);
        other.state_ = nullptr;
        other.kept_ = {};
    }
    Run &operator=(Run &&other) noexcept {
        Run taken(std::move(other));
        if (is_borrowed()) return *this;
        std::swap(state_, taken.state_);
        std::swap(kept_, taken.kept_);
        std::swap(is_owner_, taken.is_owner_);
        return *this;
    }
    /// Waits for a stop callback that is in progress.
    ~Run() {
        if (!is_owner_) return;
        kept_->close();
        synapsys_run_free(kept_.handle());
    }

    /// Do not call `synapsys_run_on_stop` on it: the wrapper uses that hook. For the same reason, a
    /// run that C code began takes no `StopCallback` or token.
    synapsys_run *native_handle() const noexcept { return use().handle(); }
    std::string_view name() const noexcept { return state_ ? std::string_view(state_->name) : ""; }
    std::int64_t id() const noexcept { return state_ ? state_->id : 0; }

    /// For a run from an `accept` that could not wait: whether Core has had time to hear of it, so
    /// that its work may begin. After false, a `begin` event says when to ask again. If it was
    /// stopped while it waited, still do the work, or fail it.
    [[nodiscard]] bool wait_to_begin(Timeout timeout = forever) {
        return !detail::throw_on_error(synapsys_run_wait_to_begin(use().handle(), timeout.ms()));
    }

    bool should_stop() const noexcept {
        const detail::SharedRun run = use();
        return is_gone(run) || synapsys_run_should_stop(run.handle());
    }
    /// Sleeps until a stop or the timeout, and returns `should_stop()`.
    bool wait_stop(Timeout timeout = forever) const noexcept {
        const detail::SharedRun run = use();
        return is_gone(run) || synapsys_run_wait_stop(run.handle(), timeout.ms());
    }
    /// A job that gets an answer other than `none` counts as told of the stop.
    StopReason stop_reason() const noexcept {
        return StopReason{synapsys_run_stop_reason(use().handle())};
    }
    /// Poll it; never read or close it. A job that has taken it counts as told of a stop.
    int stop_fd() { return detail::throw_on_error(synapsys_run_stop_fd(use().handle())); }
    /// For Windows: a HANDLE to wait for, and never to reset or close.
    void *stop_handle() { return detail::handle_from(synapsys_run_stop_handle, use().handle()); }
    void request_stop() {
        const detail::SharedRun run = use();
        if (!is_gone(run)) detail::throw_on_error(synapsys_run_request_stop(run.handle()));
    }

#ifdef __cpp_lib_jthread
    /// Stopped by a stop of the run, and by its end. A job that has one counts as told of a stop.
    std::stop_token stop_token() {
        struct Stop {
            std::stop_source source;
            void operator()() { source.request_stop(); }
        };
        const detail::SharedRun run = use_stop_hook();
        if (!run) {
            Stop ended;
            ended();
            return ended.source.get_token();
        }
        std::unique_lock lock(run->extras_mutex);
        const bool is_new = !run->stop_source;
        if (is_new) run->stop_source.emplace(Stop{});
        Stop stop = *static_cast<Stop *>(run->stop_source->target.get());
        lock.unlock();
        if (should_stop() || (is_new && !run->callbacks.add(detail::Callback(stop)))) stop();
        return stop.source.get_token();
    }
#endif

    /// Sends text to Core alone. Returns false once the run has been reported.
    bool write(std::string_view text, Stream stream = Stream::out) {
        const detail::SharedRun run(&state());
        return run && !detail::throw_on_error(detail::write(run.handle(), stream, text));
    }
    /// Streams to Core alone, which go bad after the run. Threads that share one keep their lines
    /// apart, but share its format, as with `std::cout`. See also `Output`.
    std::ostream &out() { return stream_for(Stream::out); }
    std::ostream &err() { return stream_for(Stream::err); }
    /// A pipe to Core, such as for a child's stdout. The caller closes it.
    int open_output(Stream stream = Stream::out) {
        return detail::throw_on_error(
            synapsys_run_open_output(use().handle(), static_cast<synapsys_stream>(stream)));
    }
    /// The same for Windows, as a HANDLE.
    void *open_output_handle(Stream stream = Stream::out) {
        return detail::handle_from(synapsys_run_open_output_handle, use().handle(),
                                   static_cast<synapsys_stream>(stream));
    }

    void complete() { report(synapsys_run_complete); }
    void fail(std::string_view reason) {
        std::string text(reason);
        for (char &character : text) character = character ? character : ' ';
        report([&](synapsys_run *run) { return synapsys_run_fail(run, text.c_str()); });
    }

private:
    friend class Output;
    friend class StopCallback;
    friend class Worker;
    friend struct detail::Body;

    explicit Run(detail::RunState *borrowed) noexcept : state_(borrowed) {}
    explicit Run(detail::SharedRun owned) noexcept
        : state_(owned.get()), kept_(std::move(owned)), is_owner_(true) {}

    static detail::SharedRun open(synapsys_run *handle, detail::Owner owner) {
        return detail::RunStates::get().open(handle, owner, [](detail::RunState &fresh) {
            if (!fresh.borrowed) fresh.borrowed = new Run(&fresh);
            for (const auto &stream : fresh.streams)
                if (stream) static_cast<detail::RunStream &>(*stream).make_as_new();
        });
    }

    bool is_borrowed() const noexcept { return state_ && state_->borrowed == this; }
    /// Keeps the C handle valid for one call.
    detail::SharedRun use() const noexcept { return detail::SharedRun(state_); }
    /// Whether the run has ended, and nothing has kept its C handle.
    bool is_gone(const detail::SharedRun &used) const noexcept { return state_ && !used; }

    detail::RunState &state() const {
        if (!state_)
            throw Error(SYNAPSYS_ERR_ARGUMENT, "[Synapsys] there is no run, or it was moved from");
        return *state_;
    }
    detail::SharedRun use_stop_hook() const {
        detail::SharedRun run(&state());
        if (run && run->owner == detail::Owner::c)
            throw Error(SYNAPSYS_ERR_STATE, "[Synapsys] the stop hook of a run from the C API is "
                                            "set with synapsys_run_on_stop");
        return run;
    }

    template <class F> void report(F call) {
        const detail::SharedRun run(&state());
        if (!run) detail::throw_on_error(SYNAPSYS_ERR_STATE);
        detail::throw_on_error(call(run.handle()));
        // A poll counts as the job's, so it is made only for a token, which counts anyway.
        if (run->has_token() && synapsys_run_should_stop(run.handle())) run->stop_the_token();
    }

    std::ostream &stream_for(Stream stream) {
        std::lock_guard lock(state().extras_mutex);
        auto &made = state_->streams[stream == Stream::err];
        if (!made) made = std::make_unique<detail::RunStream>(state_, stream);
        return *made;
    }

    detail::RunState *state_;
    detail::SharedRun kept_; ///< It is empty in a borrowed Run, which its state owns.
    bool is_owner_ = false;
};

/// A copyable pointer to a run, such as for a task in a pool's queue. It does not keep the run
/// going. After the run, `should_stop` is true and output is dropped.
class Run::Handle {
public:
    Handle() noexcept = default;
    Handle(Run &run) noexcept : state_(run.state_), kept_(run.state_) {}
    Handle(Run *run) noexcept : Handle(run ? Handle(*run) : Handle()) {}

    operator Run *() const noexcept { return state_ ? state_->borrowed : nullptr; }
    /// Without a run, as when a job's code is called from elsewhere, no stop ever comes.
    Run *operator->() const noexcept {
        static Run none(static_cast<detail::RunState *>(nullptr));
        return state_ ? state_->borrowed : &none;
    }

private:
    friend class Run::Scope;

    detail::RunState *state_ = nullptr;
    detail::SharedRun kept_;
};

/// While this lives, `run` is the thread's current run, even if it has ended. With an empty handle
/// there is none. Scopes nest, and each restores what was current before it.
class Run::Scope {
public:
    explicit Scope(Handle run) noexcept
        : run_(std::move(run)), outer_handle_(synapsys_run_retain(synapsys_run_current())),
          outer_(std::exchange(detail::RunState::in_scope(), {run_.state_, run_.kept_.handle()})) {
        synapsys_run_set_current(run_.kept_.handle());
    }
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;
    ~Scope() {
        // The thread's next task must not go on with this one's line.
        synapsys_run *const handle = run_.kept_.handle();
        if (handle && handle != outer_handle_)
            for (const Stream stream : {Stream::out, Stream::err})
                detail::write(handle, stream, "\n");
        detail::RunState::in_scope() = outer_;
        synapsys_run_set_current(outer_handle_);
        synapsys_run_release(outer_handle_);
    }

private:
    Handle run_;
    synapsys_run *outer_handle_;
    detail::RunState::InScope outer_;
};

inline Run::Handle Run::current() {
    synapsys_run *const handle = synapsys_run_current();
    const detail::RunState::InScope scope = detail::RunState::in_scope();
    if (scope.state && scope.handle == handle) return scope.state->borrowed;
    if (!handle) return {};
    detail::SharedRun run = detail::RunStates::get().find(handle);
    if (!run) {
        run = open(handle, detail::Owner::c);
        detail::RunStates::get().keep_until_ended(run);
    }
    return run->borrowed;
}

/// A stream to a run, and to `tee` if there is one. After the run it goes bad.
class Output : public std::ostream {
public:
    explicit Output(Run &run, Stream stream = Stream::out, std::ostream *tee = nullptr)
        : std::ostream(nullptr), run_(&run.state()), buffer_(run_.get(), stream, tee) {
        rdbuf(&buffer_);
    }

private:
    detail::SharedRun run_;
    detail::OutputBuffer buffer_;
};

/// While this lives, a stop of the run calls `function` once, on another thread; at once if the
/// run is stopping already. A run's callbacks take turns. The destructor waits for its own,
/// unless another holds that up for 100 ms: then it is never called. An exception from it goes to
/// the run's error output, and fails nothing.
class StopCallback {
public:
    template <class F>
    StopCallback(Run &run, F function) : run_(run.use_stop_hook()), callback_(std::move(function)) {
        if (run_) run_->callbacks.add(callback_);
    }
    StopCallback(const StopCallback &) = delete;
    StopCallback &operator=(const StopCallback &) = delete;
    ~StopCallback() {
        if (run_) run_->callbacks.remove(callback_.target.get());
    }

private:
    detail::SharedRun run_;
    detail::Callback callback_;
};

} // namespace synapsys

#endif // SYNAPSYS_RUN_HPP
