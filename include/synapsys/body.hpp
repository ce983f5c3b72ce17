// Calls a C++ callable as a run's body.
// Include <synapsys.hpp>, not this file.

#ifndef SYNAPSYS_BODY_HPP
#define SYNAPSYS_BODY_HPP

#include <type_traits>

#include "exception_text.hpp"
#include "run.hpp"

namespace synapsys::detail {

struct Body {
    /// A `synapsys_body_fn` whose `user_data` is an F.
    template <class F> static int call(synapsys_run *handle, void *body) noexcept {
        int status = 0;
        SharedRun run;
        const auto work = [&] {
            run = Run::open(handle, Owner::cpp);
            const Run::Scope scope(run->borrowed);
            const auto invoke = [&] {
                return with_arguments(*static_cast<F *>(body), *run->borrowed);
            };
            using Result = decltype(invoke());
            static_assert(std::is_void_v<Result> || std::is_same_v<Result, int>,
                          "a body returns void or int");
            if constexpr (std::is_void_v<Result>) invoke();
            else status = invoke();
        };
        guard(work, [&](const char *why) {
            // Nobody can see whether a token has callbacks, so it counts as having them.
            const bool may_be_stop = run && (run->callbacks.has_called() || run->has_token());
            if (may_be_stop) synapsys_run_fail_unless_stopped(handle, why);
            else synapsys_run_fail(handle, why);
        });
        if (run) run->close();
        return status;
    }

private:
    template <class F> static auto with_arguments(F &body, [[maybe_unused]] Run &run) {
        if constexpr (std::is_invocable_v<F &, Run &>) return body(run);
#ifdef __cpp_lib_jthread
        else if constexpr (std::is_invocable_v<F &, std::stop_token>) return body(run.stop_token());
        else if constexpr (std::is_invocable_v<F &, Run &, std::stop_token>)
            return body(run, run.stop_token());
        else if constexpr (std::is_invocable_v<F &, std::stop_token, Run &>)
            return body(run.stop_token(), run);
#endif
        else return body();
    }
};

} // namespace synapsys::detail

#endif // SYNAPSYS_BODY_HPP
