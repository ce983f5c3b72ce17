// Runs a body with no worker and no Core, for a job's unit tests.
// Include <synapsys.hpp>, not this file.

#ifndef SYNAPSYS_REHEARSAL_HPP
#define SYNAPSYS_REHEARSAL_HPP

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "body.hpp"
#include "capture.hpp"
#include "error.hpp"
#include "types.hpp"

namespace synapsys {

/// What Core would show for a process.
enum class State : std::int32_t {
    idle = SYNAPSYS_STATE_IDLE,
    running = SYNAPSYS_STATE_RUNNING,
    stopping = SYNAPSYS_STATE_STOPPING,
    failed = SYNAPSYS_STATE_FAILED
};

/// Calls `body` as a worker would: on a thread, with a current run. The destructor stops it, and
/// waits for its end.
class Rehearsal {
public:
    struct Outcome {
        State state;        ///< `running` or `stopping` if the wait timed out.
        std::string output; ///< Every line so far, each with its newline.
    };

    template <class F>
    explicit Rehearsal(F body, std::string_view name = "rehearsal")
        : body_(std::make_shared<F>(std::move(body))) {
        detail::CapturedStreams::get().renew();
        run_.reset(synapsys_run_rehearse_body(detail::c_string(name).c_str(), detail::Body::call<F>,
                                              body_.get()));
        if (!run_)
            throw Error(SYNAPSYS_ERR_ARGUMENT,
                        "[Synapsys] the rehearsal has a bad name, or got no thread");
    }
    Rehearsal(const Rehearsal &) = delete;
    Rehearsal &operator=(const Rehearsal &) = delete;

    /// Returns whether a line holds `text`: false after the timeout, or if the run ended without.
    bool wait_for_output(std::string_view text, Timeout timeout = patience) {
        return !detail::throw_on_error(
            synapsys_run_wait_for_output(run_.get(), detail::c_string(text).c_str(), timeout.ms()));
    }

    /// Stops the run as an operator would, and waits for its end.
    Outcome stop(Timeout timeout = patience) {
        detail::throw_on_error(synapsys_run_rehearse_stop(run_.get(), SYNAPSYS_STOP_OPERATOR));
        return wait(timeout);
    }

    /// Waits for the run to end by itself.
    Outcome wait(Timeout timeout = patience) {
        detail::throw_on_error(synapsys_run_wait_for_end(run_.get(), timeout.ms()));
        const State state{detail::throw_on_error(synapsys_run_rehearsal_state(run_.get()))};
        return {state, detail::text_from(synapsys_run_rehearsal_output, run_.get())};
    }

private:
    static constexpr Timeout patience{std::chrono::seconds(10)};

    struct Free {
        void operator()(synapsys_run *run) const noexcept { synapsys_run_free(run); }
    };

    std::shared_ptr<void> body_; ///< It is declared first, so that it outlasts the run.
    std::unique_ptr<synapsys_run, Free> run_;
};

} // namespace synapsys

#endif // SYNAPSYS_REHEARSAL_HPP
