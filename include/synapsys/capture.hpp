// Copies the program's own output to the current run.
// Include <synapsys.hpp>, not this file.

#ifndef SYNAPSYS_CAPTURE_HPP
#define SYNAPSYS_CAPTURE_HPP

#include <atomic>
#include <cerrno>
#include <iostream>
#include <list>
#include <locale>
#include <mutex>

#include "error.hpp"
#include "stream_buffers.hpp"

namespace synapsys {
namespace detail {

/// Passes everything on to a standard stream's own buffer at once, so that no order changes.
class CaptureBuffer : public Unbuffered {
public:
    CaptureBuffer(std::streambuf *own, Stream to, const std::atomic<int> &captures) noexcept
        : original(own), stream(to), captures_(captures) {}

    std::streambuf *const original;
    const Stream stream;

protected:
    std::streamsize xsputn(const char *text, std::streamsize size) override {
        const CapturePause pause;
        if (!pause.was_paused) copy({text, static_cast<size_t>(size)});
        return original->sputn(text, size);
    }
    int_type overflow(int_type next) override {
        if (traits_type::eq_int_type(next, traits_type::eof())) return traits_type::not_eof(next);
        const char character = traits_type::to_char_type(next);
        const CapturePause pause;
        if (!pause.was_paused) copy({&character, 1});
        return original->sputc(character);
    }
    int sync() override {
        const CapturePause pause;
        return original->pubsync();
    }
    void imbue(const std::locale &locale) override { original->pubimbue(locale); }
    std::streambuf *setbuf(char *room, std::streamsize size) override {
        return original->pubsetbuf(room, size) ? this : nullptr;
    }
    pos_type seekoff(off_type offset, std::ios::seekdir from, std::ios::openmode mode) override {
        return original->pubseekoff(offset, from, mode);
    }
    pos_type seekpos(pos_type position, std::ios::openmode mode) override {
        return original->pubseekpos(position, mode);
    }

private:
    void copy(std::string_view text) const noexcept {
        synapsys_run *const handle = synapsys_run_current();
        if (!handle || captures_ == 0) return;
        const int kept_errno = errno;
        write(handle, stream, text);
        errno = kept_errno;
    }

    const std::atomic<int> &captures_;
};

/// What all `CaptureStreams` share. It is never destroyed, since a thread may still be in one of
/// its buffers, or the program may have saved one to put back later.
class CapturedStreams {
public:
    static CapturedStreams &get() {
        static CapturedStreams *const streams = new CapturedStreams;
        return *streams;
    }

    void begin() {
        std::lock_guard lock(mutex_);
        wrap_all();
        captures_++;
    }

    /// `std::ios::sync_with_stdio(false)` gives the streams new buffers, in place of ours.
    void renew() {
        std::lock_guard lock(mutex_);
        if (captures_ > 0) wrap_all();
    }

    void end() noexcept {
        std::lock_guard lock(mutex_);
        if (--captures_ > 0) return;
        for (std::ostream *stream : {&std::cout, &std::cerr, &std::clog})
            if (const CaptureBuffer *ours = ours_in(*stream)) set_buffer(*stream, ours->original);
    }

private:
    void wrap_all() {
        wrap(std::cout, Stream::out);
        wrap(std::cerr, Stream::err);
        wrap(std::clog, Stream::err);
    }

    /// A stream with no buffer has been silenced, and stays so.
    void wrap(std::ostream &stream, Stream to) {
        std::streambuf *const own = stream.rdbuf();
        if (!own || ours_in(stream)) return;
        for (CaptureBuffer &earlier : buffers_)
            if (earlier.original == own && earlier.stream == to)
                return set_buffer(stream, &earlier);
        set_buffer(stream, &buffers_.emplace_back(own, to, captures_));
    }

    const CaptureBuffer *ours_in(const std::ostream &stream) const noexcept {
        for (const CaptureBuffer &each : buffers_)
            if (&each == stream.rdbuf()) return &each;
        return nullptr;
    }

    /// `rdbuf` clears the state, and programs set `failbit` to silence a stream.
    static void set_buffer(std::ostream &stream, std::streambuf *buffer) noexcept {
        const std::ios::iostate state = stream.rdstate();
        stream.rdbuf(buffer);
        try {
            stream.setstate(state);
        } catch (...) {
            // The state is set all the same, and the program has had this exception before.
        }
    }

    std::mutex mutex_;
    std::atomic<int> captures_{0};
    std::list<CaptureBuffer> buffers_;
};

} // namespace detail

/// While one lives, what a thread with a current run writes to `std::cout`, `std::cerr` or
/// `std::clog` also reaches that run. As with `rdbuf`, no other thread may be printing when the
/// first is made or the last destroyed.
class CaptureStreams {
public:
    CaptureStreams() { detail::CapturedStreams::get().begin(); }
    CaptureStreams(const CaptureStreams &) = delete;
    CaptureStreams &operator=(const CaptureStreams &) = delete;
    ~CaptureStreams() { detail::CapturedStreams::get().end(); }
};

/// From now on `printf` and the rest of C's stdio reach the current run too. Returns false where
/// the C library cannot do it.
inline bool capture_stdio() {
    const synapsys_result result = synapsys_capture_stdio();
    if (result == SYNAPSYS_ERR_UNSUPPORTED) return false;
    return detail::throw_on_error(result) == SYNAPSYS_OK;
}

} // namespace synapsys

#endif // SYNAPSYS_CAPTURE_HPP
