// A connection to Core, and its processes.
// Include <synapsys.hpp>, not this file.

#ifndef SYNAPSYS_WORKER_HPP
#define SYNAPSYS_WORKER_HPP

#include <chrono>
#include <cmath>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "body.hpp"
#include "capture.hpp"
#include "error.hpp"
#include "exception_text.hpp"
#include "run.hpp"
#include "types.hpp"

namespace synapsys {

/// The destructor shuts down. A body is destroyed once its process has been removed, or the Worker
/// destroyed, and its last call has returned. A body that outlives the shutdown budget is therefore
/// destroyed later than the Worker, and so is the logger.
class Worker {
public:
    Worker() : handle_(synapsys_worker_new()) {
        auto loggers = std::make_unique<Loggers>();
        const auto release = [](void *all) noexcept { delete static_cast<Loggers *>(all); };
        detail::throw_on_error(synapsys_worker_on_release(native_handle(), release, loggers.get()));
        loggers_ = loggers.release();
        set("framework", "cpp");
    }

    /// Do not call `synapsys_worker_on_release` on it: the wrapper uses that hook.
    synapsys_worker *native_handle() const noexcept { return handle_.get(); }

    /// Sets a setting, from a string, a `bool` or a duration.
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
        detail::throw_on_error(
            synapsys_worker_set_logger(native_handle(), call, one.front().get()));
        std::lock_guard lock(loggers_->mutex);
        loggers_->callables.splice(loggers_->callables.end(), one);
        return *this;
    }

    /// `body` takes a `Run &`, a `std::stop_token`, both or nothing. It fails by throwing, or by
    /// returning an int other than 0. It may be move-only. No exception crosses into C.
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
        detail::throw_on_error(
            synapsys_worker_remove(native_handle(), detail::c_string(name).c_str()));
    }

    void set_state_known(std::string_view name, bool known) {
        detail::throw_on_error(synapsys_worker_set_state_known(
            native_handle(), detail::c_string(name).c_str(), known));
    }

    void start() {
        detail::CapturedStreams::get().renew();
        detail::explain(synapsys_worker_start, native_handle());
    }

    /// Returns at once. A `started` event follows.
    void begin_start() {
        detail::CapturedStreams::get().renew();
        detail::explain(synapsys_worker_begin_start, native_handle());
    }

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
        if (detail::throw_on_error(
                synapsys_worker_next_event(native_handle(), timeout.ms(), &event)))
            return {};
        return Event{Event::Kind{event.kind}, LogLevel{event.level}, event.text};
    }
    /// Poll it; never read or close it.
    int event_fd() { return detail::throw_on_error(synapsys_worker_event_fd(native_handle())); }
    /// For Windows: a HANDLE to wait for, and never to reset or close.
    void *event_handle() {
        return detail::handle_from(synapsys_worker_event_handle, native_handle());
    }

    /// For a health check: the `connected` of the status.
    bool is_connected() const noexcept { return synapsys_worker_is_connected(native_handle()); }

    /// As JSON.
    std::string status() const {
        return detail::text_from(synapsys_worker_status, native_handle());
    }

    /// For the program's own crash handler: async-signal-safe, and it allocates nothing. Live runs
    /// are reported as failed, with `reason`. Returns whether Core answered in time.
    bool report_crash(const char *reason, Timeout timeout = crash_timeout) noexcept {
        return synapsys_worker_report_crash(native_handle(), reason, timeout.ms()) == SYNAPSYS_OK;
    }

    /// Async-signal-safe.
    void request_shutdown() noexcept { synapsys_worker_request_shutdown(native_handle()); }
    /// Returns whether a shutdown has been requested.
    bool wait(Timeout timeout = forever) {
        return !detail::throw_on_error(synapsys_worker_wait(native_handle(), timeout.ms()));
    }
    /// Returns whether every run has ended. The default budget is `shutdown-timeout`.
    bool shutdown(std::optional<Timeout> budget = {}) {
        const std::int32_t ms = budget ? budget->ms() : SYNAPSYS_CONFIGURED_TIMEOUT;
        return !detail::throw_on_error(synapsys_worker_shutdown(native_handle(), ms));
    }
    /// Returns at once. A `finished` event follows.
    void begin_shutdown(std::optional<Timeout> budget = {}) {
        const std::int32_t ms = budget ? budget->ms() : SYNAPSYS_CONFIGURED_TIMEOUT;
        detail::throw_on_error(synapsys_worker_begin_shutdown(native_handle(), ms));
    }

private:
    static constexpr Timeout crash_timeout{std::chrono::seconds(2)};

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
                        detail::Body::call<F>, new F(std::move(body)), destroy);
        return *this;
    }

    std::optional<Run> take(const char *name, Timeout timeout) {
        synapsys_run *run;
        const synapsys_result result =
            synapsys_worker_accept(native_handle(), name, timeout.ms(), &run);
        if (detail::throw_on_error(result)) return {};
        try {
            return Run(Run::open(run, detail::Owner::cpp));
        } catch (...) {
            synapsys_run_free(run);
            throw;
        }
    }

    std::unique_ptr<synapsys_worker, Free> handle_;
    Loggers *loggers_ = nullptr;
};

} // namespace synapsys

#endif // SYNAPSYS_WORKER_HPP
