// The constants and small values that calls take and give.
// Include <synapsys.hpp>, not this file.

#ifndef SYNAPSYS_TYPES_HPP
#define SYNAPSYS_TYPES_HPP

#include <chrono>
#include <cstdint>
#include <string>

#include "../synapsys.h"

namespace synapsys {

enum class Stream : synapsys_stream { out = SYNAPSYS_STDOUT, err = SYNAPSYS_STDERR };
enum class LogLevel : std::int32_t { debug = SYNAPSYS_LOG_DEBUG, info, warning, error };

/// Who asked a run to stop. `by_host` is this program, with `Run::request_stop`.
enum class StopReason : std::int32_t {
    none = SYNAPSYS_STOP_NONE,
    by_operator = SYNAPSYS_STOP_OPERATOR,
    by_shutdown = SYNAPSYS_STOP_SHUTDOWN,
    by_host = SYNAPSYS_STOP_HOST
};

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

} // namespace synapsys

#endif // SYNAPSYS_TYPES_HPP
