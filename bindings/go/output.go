package synapsys

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"strings"
	"time"
)

type writerFunc func([]byte) error

func (write writerFunc) Write(bytes []byte) (int, error) {
	if err := write(bytes); err != nil {
		return 0, err
	}
	return len(bytes), nil
}

// RunWriter returns a writer to the run that a body's context belongs to, and to Core alone. It
// never waits for Core, and after the run it returns [ErrRunEnded]. Outside a run it is
// [os.Stdout] or [os.Stderr], so that a body can be called directly.
func RunWriter(ctx context.Context, stream Stream) io.Writer {
	if r, isInRun := ctx.Value(runKey{}).(*run); isInRun {
		return writerFunc(func(bytes []byte) error { return r.native.write(stream, bytes) })
	}
	if stream == Stderr {
		return os.Stderr
	}
	return os.Stdout
}

// Writer returns a writer to whichever run of the named process is under way, and to tee unless
// that is nil. Between runs only tee is written. It can be made before the process is registered.
func (w *Worker) Writer(name string, stream Stream, tee io.Writer) io.Writer {
	name = strings.TrimSpace(name)
	return writerFunc(func(bytes []byte) (err error) {
		if r := w.latestRun(name); r != nil {
			if err = r.native.write(stream, bytes); err == ErrRunEnded {
				err = nil
			}
		}
		if tee != nil {
			_, teeErr := tee.Write(bytes)
			err = errors.Join(err, teeErr)
		}
		return err
	})
}

// Logger returns a logger to whichever run of the named process is under way, and to the worker's
// own logger. Core gets the records from Info up, or lower if that logger takes them, and shows
// those of Error and above as errors.
func (w *Worker) Logger(name string) *slog.Logger {
	return slog.New(runHandler{
		local:  w.log().With("process", name).Handler(),
		stdout: slog.NewTextHandler(w.Writer(name, Stdout, nil), nil),
		stderr: slog.NewTextHandler(w.Writer(name, Stderr, nil), nil),
	})
}

type runHandler struct {
	local, stdout, stderr slog.Handler
}

func (h runHandler) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelInfo || h.local.Enabled(ctx, level)
}

func (h runHandler) Handle(ctx context.Context, record slog.Record) error {
	toCore := h.stdout
	if record.Level >= slog.LevelError {
		toCore = h.stderr
	}
	untimed := record
	untimed.Time = time.Time{} // Each line has a timestamp already.
	err := toCore.Handle(ctx, untimed)
	if h.local.Enabled(ctx, record.Level) {
		err = errors.Join(err, h.local.Handle(ctx, record))
	}
	return err
}

func (h runHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return runHandler{h.local.WithAttrs(attrs), h.stdout.WithAttrs(attrs), h.stderr.WithAttrs(attrs)}
}

func (h runHandler) WithGroup(name string) slog.Handler {
	return runHandler{h.local.WithGroup(name), h.stdout.WithGroup(name), h.stderr.WithGroup(name)}
}
