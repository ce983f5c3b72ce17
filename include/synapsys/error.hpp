// Turns the C API's errors into exceptions.
// Include <synapsys.hpp>, not this file.

#ifndef SYNAPSYS_ERROR_HPP
#define SYNAPSYS_ERROR_HPP

#include <stdexcept>
#include <string>
#include <string_view>

#include "../synapsys.h"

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

namespace detail {

template <class Result> Result throw_on_error(Result result, const char *message = "") {
    if (result >= 0) return result;
    const auto code = static_cast<synapsys_result>(result);
    throw Error(code, *message ? message : std::string("[Synapsys] ") + synapsys_result_text(code));
}

template <class Function, class... Arguments>
void explain(Function function, Arguments... arguments) {
    synapsys_error error;
    const synapsys_result result = function(arguments..., &error);
    throw_on_error(result, error.message);
}

inline std::string c_string(std::string_view text) {
    if (text.find('\0') == text.npos) return std::string(text);
    throw Error(SYNAPSYS_ERR_ARGUMENT, "[Synapsys] a name or a setting must not contain a NUL");
}

template <class Function, class... Arguments>
void *handle_from(Function function, Arguments... arguments) {
    void *handle;
    throw_on_error(function(arguments..., &handle));
    return handle;
}

/// The whole text of a call that is like `snprintf`. It may grow between two calls.
template <class Function, class Handle> std::string text_from(Function function, Handle handle) {
    for (std::string text;;) {
        const size_t room = text.size();
        text.resize(static_cast<size_t>(throw_on_error(function(handle, text.data(), room))));
        if (text.size() < room) return text;
        text.resize(text.size() + 1024);
    }
}

} // namespace detail
} // namespace synapsys

#endif // SYNAPSYS_ERROR_HPP
