// libsynapsys for C++17: a header-only layer over synapsys.h, whose rules all apply.
//
// A call that fails throws synapsys::Error. A wait that ends without a result does not.

#ifndef SYNAPSYS_HPP
#define SYNAPSYS_HPP

#if !(__cplusplus >= 201703L || (defined(_MSVC_LANG) && _MSVC_LANG >= 201703L))
#error "synapsys.hpp needs C++17. Before that, use the C header, synapsys.h."
#elif !defined(__cpp_exceptions) && !defined(_CPPUNWIND)
#error "synapsys.hpp needs exceptions. Without them, use the C header, synapsys.h."
#else

// Qt, windows.h, curses and logging libraries make macros of these names, which this code or the
// standard headers use. They are put back below.
#pragma push_macro("forever")
#pragma push_macro("emit")
#pragma push_macro("min")
#pragma push_macro("max")
#pragma push_macro("clear")
#pragma push_macro("erase")
#pragma push_macro("move")
#pragma push_macro("timeout")
#pragma push_macro("fail")
#pragma push_macro("log")
#pragma push_macro("debug")
#pragma push_macro("info")
#pragma push_macro("warning")
#pragma push_macro("error")
#undef forever
#undef emit
#undef min
#undef max
#undef clear
#undef erase
#undef move
#undef timeout
#undef fail
#undef log
#undef debug
#undef info
#undef warning
#undef error

#include "synapsys/capture.hpp"
#include "synapsys/rehearsal.hpp"
#include "synapsys/run.hpp"
#include "synapsys/worker.hpp"

#pragma pop_macro("forever")
#pragma pop_macro("emit")
#pragma pop_macro("min")
#pragma pop_macro("max")
#pragma pop_macro("clear")
#pragma pop_macro("erase")
#pragma pop_macro("move")
#pragma pop_macro("timeout")
#pragma pop_macro("fail")
#pragma pop_macro("log")
#pragma pop_macro("debug")
#pragma pop_macro("info")
#pragma pop_macro("warning")
#pragma pop_macro("error")

#endif // C++17 with exceptions
#endif // SYNAPSYS_HPP
