// Describes one of the host's exceptions for Core.
// Include <synapsys.hpp>, not this file.

#ifndef SYNAPSYS_EXCEPTION_TEXT_HPP
#define SYNAPSYS_EXCEPTION_TEXT_HPP

#include <cstdlib>
#include <exception>
#include <memory>
#include <string>
#include <string_view>
#include <typeinfo>

#if __has_include(<cxxabi.h>) && !defined(_MSC_VER)
#include <cxxabi.h>
#define SYNAPSYS_HAS_CXXABI
#endif

namespace synapsys::detail {

/// The compiler's name for the type of the exception being handled, or "" if it will not say.
inline std::string thrown_type([[maybe_unused]] const std::exception *thrown) {
#if defined(SYNAPSYS_HAS_CXXABI)
    // Unlike typeid, this knows every type, and works without RTTI.
    const std::type_info *type = abi::__cxa_current_exception_type();
    if (!type) return {};
    const auto release = [](char *text) { std::free(text); };
    const std::unique_ptr<char, decltype(release)> readable(
        abi::__cxa_demangle(type->name(), nullptr, nullptr, nullptr), release);
    return readable ? readable.get() : type->name();
#elif defined(__cpp_rtti) || defined(_CPPRTTI)
    return thrown ? typeid(*thrown).name() : "";
#else
    return {};
#endif
}

/// Takes out what compilers and standard libraries add to the name that the program wrote.
inline std::string as_written(std::string type) {
    for (std::string_view added :
         {"__cxx11::", "__1::", "__ndk1::", "__fs::", "[abi:cxx11]", "(anonymous namespace)::"})
        for (size_t at; (at = type.find(added)) != type.npos;) type.erase(at, added.size());
    // MSVC begins with a keyword, and `std::throw_with_nested` wraps the type in a template.
    for (std::string_view prefix : {"struct ", "std::_Nested_exception<", "std::__nested<",
                                    "std::_With_nested_v2<", "class ", "struct "}) {
        if (type.compare(0, prefix.size(), prefix) != 0) continue;
        type.erase(0, prefix.size());
        if (prefix.back() == '<') type.resize(type.find_last_not_of(' ', type.size() - 2) + 1);
    }
    return type;
}

/// "type: message" for the exception being handled.
inline std::string type_and_message() {
    const auto join = [](const std::string &type, const char *message) {
        const std::string name = type.empty() ? "an exception" : as_written(type);
        return message && *message ? name + ": " + message : name;
    };
    try {
        throw;
    } catch (const std::exception &thrown) {
        return join(thrown_type(&thrown), thrown.what());
    } catch (const std::string &text) {
        return join("std::string", text.c_str());
    } catch (const char *text) {
        return join("const char *", text);
    } catch (...) {
        return join(thrown_type(nullptr), "not a std::exception");
    }
}

/// What the exception being handled has nested in it, or null.
inline std::exception_ptr nested_cause() noexcept {
    try {
        throw;
    } catch (const std::nested_exception &outer) {
        return outer.nested_ptr();
    } catch (...) {
        return nullptr;
    }
}

/// The exception and each of its causes, on one line.
inline std::string describe(std::exception_ptr thrown) {
    std::string text;
    while (thrown) {
        try {
            std::rethrow_exception(thrown);
        } catch (...) {
            text += (text.empty() ? "" : "; caused by ") + type_and_message();
            thrown = nested_cause();
        }
    }
    return text.empty() ? "an exception from another language" : text;
}

/// Keeps an exception from crossing into C: `report` gets its description.
template <class Work, class Report> void guard(Work &&work, Report &&report) noexcept {
    try {
        work();
    } catch (...) {
        try {
            report(describe(std::current_exception()).c_str());
        } catch (...) {
            report("an exception, with no memory left to describe it");
        }
    }
}

} // namespace synapsys::detail

#undef SYNAPSYS_HAS_CXXABI

#endif // SYNAPSYS_EXCEPTION_TEXT_HPP
