// libsynapsys for C++17: a thin, header-only layer over synapsys.h, whose rules all apply.
//
// A call that fails throws synapsys::Error. A wait that ends without a result does not.

#ifndef SYNAPSYS_HPP
#define SYNAPSYS_HPP

#include <algorithm>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <ostream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#include <type_traits>
#include <utility>
// MSVC leaves __cplusplus at 199711 unless it is told otherwise.
#if (__cplusplus >= 202002L || (defined(_MSVC_LANG) && _MSVC_LANG >= 202002L)) && __has_include(<stop_token>)
#include <stop_token>
#endif

#include "synapsys.h"

// Qt makes it a macro.
#pragma push_macro("forever")
#undef forever

namespace synapsys {

/// The one exception type. `code()` is a SYNAPSYS_ERR_ constant.
class Error : public std::runtime_error {
public:
    Error(synapsys_result code, const std::string &message)
        : std::runtime_error(message), code_(code) {}
    synapsys_result code() const noexcept { return code_; }

private:
    synapsys_result code_;
};

enum class Stream : synapsys_stream { out = SYNAPSYS_STDOUT, err = SYNAPSYS_STDERR };
enum class LogLevel : std::int32_t { debug = SYNAPSYS_LOG_DEBUG, info, warning, error };

struct Event {
    enum class Kind : std::int32_t {
        start = SYNAPSYS_EVENT_START,
        stop,
        shutdown,
        log,
        started,
        finished,
        begin = SYNAPSYS_EVENT_BEGIN
    };
    Kind kind;
    LogLevel level;   ///< Of a log event.
    std::string text; ///< The process's name, the message, or why a start failed.
    /// Of `started` and `finished`.
    synapsys_result result() const noexcept { return static_cast<synapsys_result>(level); }
};

/// Any std::chrono duration, rounded up to milliseconds. One that is negative does not wait, and
/// one beyond 24 days has no limit.
class Timeout {
public:
    template <class Rep, class Period>
    constexpr Timeout(std::chrono::duration<Rep, Period> duration) noexcept
        : ms_(round_up(std::chrono::duration<double, std::milli>(duration).count())) {}
    constexpr std::int32_t ms() const noexcept { return ms_; }

private:
    static constexpr std::int32_t round_up(double ms) noexcept {
        if (ms >= INT32_MAX) return SYNAPSYS_FOREVER;
        const std::int32_t whole = ms > 0 ? static_cast<std::int32_t>(ms) : 0;
        return whole < ms ? whole + 1 : whole;
    }
    std::int32_t ms_;
};

inline constexpr Timeout forever{(std::chrono::hours::max)()};
/// The same, for where Qt's `forever` is defined.
inline constexpr Timeout no_timeout = forever;

namespace detail {

template <class Result> Result check(Result result, const char *message = "") {
    if (result >= 0) return result;
    const auto code = static_cast<synapsys_result>(result);
    throw Error(code, *message ? message : std::string("[Synapsys] ") + synapsys_result_text(code));
}

template <class Function, class... Arguments>
void explain(Function function, Arguments... arguments) {
    synapsys_error error;
    const synapsys_result result = function(arguments..., &error);
    check(result, error.message);
}

inline std::string c_string(std::string_view text) {
    if (text.find('\0') == text.npos) return std::string(text);
    throw Error(SYNAPSYS_ERR_ARGUMENT, "[Synapsys] a name or a setting must not contain a NUL");
}

template <class Function, class... Arguments>
void *handle_from(Function function, Arguments... arguments) {
    void *handle;
    check(function(arguments..., &handle));
    return handle;
}

/// Keeps an exception from crossing into C: `report` gets its text.
template <class Work, class Report> void guard(Work &&work, Report &&report) noexcept {
    try {
        work();
    } catch (const std::exception &error) {
        report(error.what());
    } catch (...) {
        report("an exception that is not a std::exception");
    }
}

/// Any callable, move-only ones included.
struct Callback {
    template <class F>
    explicit Callback(F function)
        : target(std::make_shared<F>(std::move(function))),
          call([](void *f) { (*static_cast<F *>(f))(); }) {}
    std::shared_ptr<void> target;
    void (*call)(void *);
};

/// Shares the run's one C stop hook among any number of callbacks.
struct RunState : std::enable_shared_from_this<RunState> {
    explicit RunState(synapsys_run *run) noexcept : handle(run) {}

    void add(Callback callback) {
        const void *key = callback.target.get();
        std::unique_lock lock(mutex);
        moved.wait(lock, [&] { return !is_disarming; });
        callbacks.push_back(std::move(callback));
        if (std::exchange(is_armed, true)) return;
        lock.unlock();
        const synapsys_result result = synapsys_run_on_stop(handle, call_all, this);
        if (result == SYNAPSYS_OK) return;
        lock.lock();
        is_armed = false;
        forget(key);
        lock.unlock();
        check(result);
    }

    /// Waits for that callback if it is running, or is next after a stop. One that is stuck behind
    /// another, which may be waiting for this very thread, is dropped instead.
    void remove(const void *key) noexcept {
        using namespace std::chrono_literals;
        std::unique_lock lock(mutex);
        const auto is_it = [key](const Callback &each) { return each.target.get() == key; };
        if (caller != std::this_thread::get_id()) {
            const bool is_due = synapsys_run_stop_requested(handle);
            while (is_due && std::any_of(callbacks.begin(), callbacks.end(), is_it)) {
                const auto has_moved = [&, seen = running] { return running != seen; };
                if (!moved.wait_for(lock, running ? 100ms : 5s, has_moved)) break;
            }
            moved.wait(lock, [&] { return running != key; });
        }
        forget(key);
        if (is_armed && !is_disarming && handle && callbacks.empty() && !running) disarm(lock);
    }

    /// The library takes a call of the C hook to mean that the job has learned of the stop, so the
    /// hook must not outlast the callbacks. None is added meanwhile, so this waits for none.
    void disarm(std::unique_lock<std::mutex> &lock) noexcept {
        is_disarming = true;
        lock.unlock();
        synapsys_run_on_stop(handle, nullptr, nullptr);
        lock.lock();
        is_armed = is_disarming = false;
        moved.notify_all();
    }

    void forget(const void *key) noexcept {
        callbacks.remove_if([key](const Callback &each) { return each.target.get() == key; });
    }

    static void call_all(void *state) noexcept {
        // A callback may destroy every other owner.
        const auto self = static_cast<RunState *>(state)->shared_from_this();
        std::unique_lock lock(self->mutex);
        self->caller = std::this_thread::get_id();
        while (!self->callbacks.empty()) {
            std::optional<Callback> next = std::move(self->callbacks.front());
            self->callbacks.pop_front();
            self->running = next->target.get();
            self->moved.notify_all();
            lock.unlock();
            guard([&] { next->call(next->target.get()); },
                  [&](std::string_view why) { self->complain(why); });
            next.reset();
            lock.lock();
            self->running = nullptr;
        }
        self->caller = {};
        self->is_armed = false;
        self->moved.notify_all();
    }

    void complain(std::string_view why) const noexcept {
        using text = std::string_view;
        for (text part : {text("a stop callback threw: "), why, text("\n")})
            synapsys_run_write(handle, SYNAPSYS_STDERR, part.data(), part.size());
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

    void close() noexcept {
        synapsys_run_on_stop(handle, nullptr, nullptr);
        stop_the_token();
        std::unique_lock lock(mutex);
        moved.wait(lock, [&] { return !is_disarming; });
        synapsys_run *const run = std::exchange(handle, nullptr);
        const std::list<Callback> uncalled = std::exchange(callbacks, {});
        lock.unlock();
        synapsys_run_free(run);
    }

    synapsys_run *handle;
    std::mutex mutex; ///< For the six below. It is not held while a callback runs.
    std::condition_variable moved;
    std::list<Callback> callbacks;
    bool is_armed = false; ///< The C hook is set, or is calling the callbacks.
    bool is_disarming = false;
    const void *running = nullptr;
    std::thread::id caller;
    std::mutex extras_mutex;             ///< For the two below, which are made on first use.
    std::optional<Callback> stop_source; ///< Type-erased, so that C++17 and C++20 code can mix.
    std::unique_ptr<std::ostream> streams[2];
};

class OutputBuffer : public std::streambuf {
public:
    OutputBuffer(std::weak_ptr<RunState> run, Stream stream, std::ostream *tee)
        : run_(std::move(run)), stream_(stream), tee_(tee) {}

protected:
    std::streamsize xsputn(const char *text, std::streamsize size) override {
        if (tee_) tee_->write(text, size);
        const auto run = run_.lock();
        const auto stream = static_cast<synapsys_stream>(stream_);
        return run && !synapsys_run_write(run->handle, stream, text, static_cast<size_t>(size))
                   ? size
                   : 0;
    }
    int_type overflow(int_type next) override {
        if (traits_type::eq_int_type(next, traits_type::eof())) return traits_type::not_eof(next);
        const char character = traits_type::to_char_type(next);
        return xsputn(&character, 1) ? next : traits_type::eof();
    }
    int sync() override { return tee_ && !tee_->flush() ? -1 : 0; }

private:
    std::weak_ptr<RunState> run_;
    Stream stream_;
    std::ostream *tee_;
};

} // namespace detail

/// One execution of a process. A body borrows its Run. One from `Worker::accept` is the caller's:
/// report it with `complete` or `fail`, or it has failed when it is destroyed.
class Run {
public:
    Run(Run &&) noexcept = default;
    Run &operator=(Run &&other) noexcept {
        Run taken(std::move(other));
        std::swap(state_, taken.state_);
        return *this;
    }
    /// Waits for a stop callback that is in progress.
    ~Run() {
        if (state_) state_->close();
    }

    synapsys_run *native_handle() const noexcept { return state_ ? state_->handle : nullptr; }
    std::string_view name() const noexcept { return synapsys_run_name(native_handle()); }
    std::int64_t id() const noexcept { return synapsys_run_id(native_handle()); }

    /// For a run that `accept` gave with a timeout: whether Core has had time to hear of it, so
    /// that its work may begin. After false, a `begin` event says when to ask again.
    [[nodiscard]] bool wait_to_begin(Timeout timeout = forever) {
        return !detail::check(synapsys_run_wait_to_begin(native_handle(), timeout.ms()));
    }

    bool should_stop() const noexcept { return synapsys_run_should_stop(native_handle()); }
    /// Sleeps until a stop or the timeout, and returns `should_stop()`.
    bool wait_stop(Timeout timeout = forever) const noexcept {
        return synapsys_run_wait_stop(native_handle(), timeout.ms());
    }
    /// Poll it; never read or close it.
    int stop_fd() { return detail::check(synapsys_run_stop_fd(native_handle())); }
    /// For Windows: a HANDLE to wait for, and never to reset or close.
    void *stop_handle() { return detail::handle_from(synapsys_run_stop_handle, native_handle()); }
    void request_stop() { detail::check(synapsys_run_request_stop(native_handle())); }

#ifdef __cpp_lib_jthread
    /// Stopped by a stop of the run, and by its end. A job that has one counts as told of a stop.
    std::stop_token stop_token() {
        struct Stop {
            std::stop_source source;
            void operator()() { source.request_stop(); }
        };
        detail::RunState &run = *state();
        std::unique_lock lock(run.extras_mutex);
        const bool is_new = !run.stop_source;
        if (is_new) run.stop_source.emplace(Stop{});
        Stop stop = *static_cast<Stop *>(run.stop_source->target.get());
        lock.unlock();
        if (should_stop()) stop();
        else if (is_new) run.add(detail::Callback(stop));
        return stop.source.get_token();
    }
#endif

    /// Sends text to Core alone. Returns false once the run has been reported.
    bool write(std::string_view text, Stream stream = Stream::out) {
        const auto number = static_cast<synapsys_stream>(stream);
        return !detail::check(
            synapsys_run_write(native_handle(), number, text.data(), text.size()));
    }
    /// Unbuffered streams to Core alone, for one thread at a time. See also `Output`.
    std::ostream &out() { return stream_for(Stream::out); }
    std::ostream &err() { return stream_for(Stream::err); }
    /// A pipe to Core, such as for a child's stdout. The caller closes it.
    int open_output(Stream stream = Stream::out) {
        return detail::check(
            synapsys_run_open_output(native_handle(), static_cast<synapsys_stream>(stream)));
    }
    /// The same for Windows, as a HANDLE.
    void *open_output_handle(Stream stream = Stream::out) {
        return detail::handle_from(synapsys_run_open_output_handle, native_handle(),
                                   static_cast<synapsys_stream>(stream));
    }

    void complete() { reported(synapsys_run_complete(native_handle())); }
    void fail(std::string_view reason) {
        std::string text(reason);
        for (char &character : text) character = character ? character : ' ';
        reported(synapsys_run_fail(native_handle(), text.c_str()));
    }

private:
    friend class Output;
    friend class StopCallback;
    friend class Worker;

    explicit Run(std::shared_ptr<detail::RunState> state) noexcept : state_(std::move(state)) {}

    const std::shared_ptr<detail::RunState> &state() const {
        detail::check(state_ ? SYNAPSYS_OK : SYNAPSYS_ERR_ARGUMENT,
                      "[Synapsys] the run was moved from");
        return state_;
    }
    void reported(synapsys_result result) {
        detail::check(result);
        // A poll counts as the job's, so it is made only for a token, which counts anyway.
        if (state_->has_token() && should_stop()) state_->stop_the_token();
    }
    inline std::ostream &stream_for(Stream stream);

    std::shared_ptr<detail::RunState> state_;
};

/// An unbuffered stream to a run, and to `tee` if there is one. After the run it goes bad.
class Output : public std::ostream {
public:
    explicit Output(Run &run, Stream stream = Stream::out, std::ostream *tee = nullptr)
        : std::ostream(nullptr), buffer_(run.state(), stream, tee) {
        rdbuf(&buffer_);
    }

private:
    detail::OutputBuffer buffer_;
};

inline std::ostream &Run::stream_for(Stream stream) {
    std::lock_guard lock(state()->extras_mutex);
    auto &made = state_->streams[stream == Stream::err];
    if (!made) made = std::make_unique<Output>(*this, stream);
    return *made;
}

/// While this lives, a stop of the run calls `function` once, on another thread; at once if the
/// run is stopping already. A run's callbacks take turns. The destructor waits for its own,
/// unless another holds that up for 100 ms: then it is never called. An exception from it goes to
/// the run's error output, and fails nothing.
class StopCallback {
public:
    template <class F>
    StopCallback(Run &run, F function) : run_(run.state()), callback_(std::move(function)) {
        run_->add(callback_);
    }
    StopCallback(const StopCallback &) = delete;
    StopCallback &operator=(const StopCallback &) = delete;
    ~StopCallback() { run_->remove(callback_.target.get()); }

private:
    std::shared_ptr<detail::RunState> run_;
    detail::Callback callback_;
};

/// The destructor shuts down. A body is destroyed once its process has been removed, or the Worker
/// destroyed, and its last call has returned. A body that outlives the shutdown budget is therefore
/// destroyed later than the Worker, and so is the logger.
class Worker {
public:
    Worker() : handle_(synapsys_worker_new()) {
        auto loggers = std::make_unique<Loggers>();
        const auto release = [](void *all) noexcept { delete static_cast<Loggers *>(all); };
        detail::check(synapsys_worker_on_release(native_handle(), release, loggers.get()));
        loggers_ = loggers.release();
        set("framework", "cpp");
    }

    synapsys_worker *native_handle() const noexcept { return handle_.get(); }

    Worker &set(std::string_view key, std::string_view value) {
        detail::explain(synapsys_worker_set, native_handle(), detail::c_string(key).c_str(),
                        detail::c_string(value).c_str());
        return *this;
    }
    template <class B, std::enable_if_t<std::is_same_v<B, bool>, int> = 0>
    Worker &set(std::string_view key, B value) {
        return set(key, value ? "true" : "false");
    }
    template <class Rep, class Period>
    Worker &set(std::string_view key, std::chrono::duration<Rep, Period> value) {
        const std::chrono::duration<double, std::micro> micros = value;
        return set(key, std::to_string(std::llround(micros.count())) + "us");
    }

    /// `logger(LogLevel, std::string_view)` gets the library's messages. Its exceptions are
    /// ignored.
    template <class F> Worker &set_logger(F logger) {
        const auto call = [](std::int32_t level, const char *message, void *f) noexcept {
            detail::guard(
                [&] { (*static_cast<F *>(f))(LogLevel{level}, std::string_view(message)); },
                [](const char *) {});
        };
        // The list node is made first, so that nothing can throw once the library has the pointer.
        std::list<std::shared_ptr<void>> one{std::make_shared<F>(std::move(logger))};
        detail::check(synapsys_worker_set_logger(native_handle(), call, one.front().get()));
        std::lock_guard lock(loggers_->mutex);
        loggers_->callables.splice(loggers_->callables.end(), one);
        return *this;
    }

    /// `body` takes a `Run &` or nothing. It fails by throwing, or by returning an int other than
    /// 0.
    template <class F> Worker &endless(std::string_view name, F body) {
        return add(name, SYNAPSYS_ENDLESS, std::move(body));
    }
    template <class F> Worker &progressive(std::string_view name, F body) {
        return add(name, SYNAPSYS_PROGRESSIVE, std::move(body));
    }
    /// Without a body the process is host-run: take its starts with `accept`.
    Worker &endless(std::string_view name) { return add(name, SYNAPSYS_ENDLESS); }
    Worker &progressive(std::string_view name) { return add(name, SYNAPSYS_PROGRESSIVE); }

    /// It takes no more starts, and goes once Core has heard its last state. Its body is destroyed
    /// now, or else by the run that is still calling it.
    void remove(std::string_view name) {
        detail::check(synapsys_worker_remove(native_handle(), detail::c_string(name).c_str()));
    }

    void set_state_known(std::string_view name, bool known) {
        detail::check(synapsys_worker_set_state_known(native_handle(),
                                                      detail::c_string(name).c_str(), known));
    }

    void start() { detail::explain(synapsys_worker_start, native_handle()); }

    /// Returns at once. A `started` event follows.
    void begin_start() { detail::explain(synapsys_worker_begin_start, native_handle()); }

    /// Empty after the timeout, and once a shutdown has been requested. What is left of the timeout
    /// goes to `Run::wait_to_begin`.
    [[nodiscard]] std::optional<Run> accept(Timeout timeout = forever) {
        return take(nullptr, timeout);
    }
    [[nodiscard]] std::optional<Run> accept(std::string_view name, Timeout timeout = forever) {
        return take(detail::c_string(name).c_str(), timeout);
    }

    /// Empty after the timeout, and once the shutdown is done and no event is left.
    std::optional<Event> next_event(Timeout timeout = forever) {
        synapsys_event event;
        if (detail::check(synapsys_worker_next_event(native_handle(), timeout.ms(), &event)))
            return {};
        return Event{Event::Kind{event.kind}, LogLevel{event.level}, event.text};
    }
    /// Poll it; never read or close it.
    int event_fd() { return detail::check(synapsys_worker_event_fd(native_handle())); }
    /// For Windows: a HANDLE to wait for, and never to reset or close.
    void *event_handle() {
        return detail::handle_from(synapsys_worker_event_handle, native_handle());
    }

    /// As JSON.
    std::string status() const {
        for (std::string json;;) {
            const size_t room = json.size();
            json.resize(static_cast<size_t>(
                detail::check(synapsys_worker_status(native_handle(), json.data(), room))));
            if (json.size() < room) return json;
            json.resize(json.size() + 1024);
        }
    }

    /// Async-signal-safe.
    void request_shutdown() noexcept { synapsys_worker_request_shutdown(native_handle()); }
    /// Returns whether a shutdown has been requested.
    bool wait(Timeout timeout = forever) {
        return !detail::check(synapsys_worker_wait(native_handle(), timeout.ms()));
    }
    /// Returns whether every run has ended. The default budget is `shutdown-timeout`.
    bool shutdown(std::optional<Timeout> budget = {}) {
        const std::int32_t ms = budget ? budget->ms() : SYNAPSYS_CONFIGURED_TIMEOUT;
        return !detail::check(synapsys_worker_shutdown(native_handle(), ms));
    }
    /// Returns at once. A `finished` event follows.
    void begin_shutdown(std::optional<Timeout> budget = {}) {
        const std::int32_t ms = budget ? budget->ms() : SYNAPSYS_CONFIGURED_TIMEOUT;
        detail::check(synapsys_worker_begin_shutdown(native_handle(), ms));
    }

private:
    /// Owned by the C worker, through its release hook.
    struct Loggers {
        std::mutex mutex;
        std::list<std::shared_ptr<void>> callables;
    };
    struct Free {
        void operator()(synapsys_worker *worker) const noexcept { synapsys_worker_free(worker); }
    };

    Worker &add(std::string_view name, synapsys_process_type type) {
        detail::explain(synapsys_worker_register, native_handle(), detail::c_string(name).c_str(),
                        type, nullptr, nullptr);
        return *this;
    }
    template <class F> Worker &add(std::string_view name, synapsys_process_type type, F body) {
        const std::string c_name = detail::c_string(name);
        const auto destroy = [](void *owned) noexcept { delete static_cast<F *>(owned); };
        // The library calls `destroy` even if it refuses the process.
        detail::explain(synapsys_worker_register_owned, native_handle(), c_name.c_str(), type,
                        run_body<F>, new F(std::move(body)), destroy);
        return *this;
    }

    template <class F> static int run_body(synapsys_run *handle, void *body) noexcept {
        int status = 0;
        detail::guard(
            [&] {
                // A second owner, so that a Run which the body moves away still ends with it.
                const Run borrowed(std::make_shared<detail::RunState>(handle));
                Run run(borrowed.state_);
                const auto call = [&] {
                    if constexpr (std::is_invocable_v<F &, Run &>)
                        return (*static_cast<F *>(body))(run);
                    else return (*static_cast<F *>(body))();
                };
                using Result = decltype(call());
                static_assert(std::is_void_v<Result> || std::is_same_v<Result, int>,
                              "a body returns void or int");
                if constexpr (std::is_void_v<Result>) call();
                else status = call();
            },
            [&](const char *why) { synapsys_run_fail(handle, why); });
        return status;
    }

    std::optional<Run> take(const char *name, Timeout timeout) {
        auto state = std::make_shared<detail::RunState>(nullptr);
        if (detail::check(
                synapsys_worker_accept(native_handle(), name, timeout.ms(), &state->handle)))
            return {};
        return Run(std::move(state));
    }

    std::unique_ptr<synapsys_worker, Free> handle_;
    Loggers *loggers_ = nullptr;
};

} // namespace synapsys

#pragma pop_macro("forever")

#endif // SYNAPSYS_HPP
