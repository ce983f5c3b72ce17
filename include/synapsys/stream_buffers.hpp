// What is behind the streams that write to a run.
// Include <synapsys.hpp>, not this file.

#ifndef SYNAPSYS_STREAM_BUFFERS_HPP
#define SYNAPSYS_STREAM_BUFFERS_HPP

#include <ostream>
#include <streambuf>
#include <string_view>

#include "run_state.hpp"
#include "types.hpp"

namespace synapsys::detail {

/// `<<` writes a line in pieces, and threads' lines must not mix.
inline synapsys_result write(synapsys_run *run, Stream stream, std::string_view text) noexcept {
    return synapsys_run_write_from_thread(run, static_cast<synapsys_stream>(stream), text.data(),
                                          text.size());
}

/// While it lives, no capture copies what this thread prints, since its run has the text already.
class CapturePause {
public:
    CapturePause() noexcept : was_paused(synapsys_capture_set_paused(true)) {}
    CapturePause(const CapturePause &) = delete;
    CapturePause &operator=(const CapturePause &) = delete;
    ~CapturePause() { synapsys_capture_set_paused(was_paused); }

    const bool was_paused;
};

/// All text goes straight to `xsputn`, so that threads share no buffer.
class Unbuffered : public std::streambuf {
protected:
    int_type overflow(int_type next) override {
        if (traits_type::eq_int_type(next, traits_type::eof())) return traits_type::not_eof(next);
        const char character = traits_type::to_char_type(next);
        return xsputn(&character, 1) == 1 ? next : traits_type::eof();
    }
};

class OutputBuffer : public Unbuffered {
public:
    OutputBuffer(RunState *state, Stream stream, std::ostream *tee) noexcept
        : state_(state), stream_(stream), tee_(tee) {}

protected:
    std::streamsize xsputn(const char *text, std::streamsize size) override {
        if (tee_) {
            const CapturePause pause;
            tee_->write(text, size);
        }
        const SharedRun run(state_);
        return write(run.handle(), stream_, {text, static_cast<size_t>(size)}) == SYNAPSYS_OK ? size
                                                                                              : 0;
    }
    int sync() override {
        if (!tee_) return 0;
        const CapturePause pause;
        return tee_->flush() ? 0 : -1;
    }

private:
    RunState *state_;
    Stream stream_;
    std::ostream *tee_;
};

/// `Run::out` or `Run::err`. It lasts as long as its state, which is for ever.
class RunStream : public std::ostream {
public:
    RunStream(RunState *state, Stream stream)
        : std::ostream(nullptr), buffer_(state, stream, nullptr) {
        make_as_new();
    }

    void make_as_new() {
        copyfmt(std::ostream(nullptr));
        rdbuf(&buffer_);
        // The first use would set it otherwise, perhaps on two threads at once.
        fill(' ');
    }

private:
    OutputBuffer buffer_;
};

} // namespace synapsys::detail

#endif // SYNAPSYS_STREAM_BUFFERS_HPP
