//go:build cgo

package synapsys

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"
)

const withheld = prefix + "log records are not sent: the logger's handler may hide parts of them; "

// Handler returns a handler that passes every record on to next. A record that next lets out, and
// whose context is a run's or is derived from one, also reaches that run while it lasts. Core shows
// the records of Error and above as errors.
//
// Core gets no more than next shows. That is known for slog's own handlers, whose level and
// ReplaceAttr apply. With any other, a run gets one notice and no records, so put a handler of your
// own around this one and not inside it. If yours writes by itself, fan records out to it and to
// Handler(slog.NewTextHandler(io.Discard, options)), with options that hide the same.
//
// LogValue runs once for a record, and a JSON handler's values keep their JSON form. Attributes that
// next had before it was wrapped are not sent.
//
// ReplaceAttr runs once for next and once for Core, so it must have no side effects. Masking done in
// next's io.Writer cannot be seen, and does not apply to Core: do it in ReplaceAttr or LogValue, or in
// a handler around this one.
//
// If next is slog's built-in handler and the result becomes the default, the console changes to the
// format of [slog.TextHandler]. The log package's flags no longer apply. Its prefix still begins each
// line, and is also in the message of a log.Print. Attributes and groups that next had are lost from
// the console, so wrap first, and then call With:
//
//	slog.SetDefault(slog.New(synapsys.Handler(slog.Default().Handler())).With("service", "shop"))
func Handler(next slog.Handler) slog.Handler {
	next = wrapBuiltIn(next)
	format := formatterLike(next)
	inner, _ := next.(runHandler)
	return runHandler{
		next: next, findRun: runOf, defersToNext: inner.findRun != nil, workersOwn: inner.workersOwn,
		stdout: format, stderr: format, notice: withheld + "put your handler around synapsys.Handler, not inside it",
	}
}

// Logger returns a logger to whichever run of the named process is under way, and to the worker's
// own logger. It needs no context. Core gets what it would from a [Handler] around the worker's
// logger, unless there is a [WithRunHandler].
func (w *Worker) Logger(name string) *slog.Logger {
	own := wrapBuiltIn(w.log().Handler())
	format := formatterLike(own)
	handler := runHandler{
		next:    own.WithAttrs([]slog.Attr{slog.String("process", name)}),
		findRun: func(context.Context) *run { return w.liveRun(strings.TrimSpace(name)) },
		stdout:  format, stderr: format, notice: withheld + "give synapsys.WithRunHandler a handler that hides the same", workersOwn: own,
	}
	if w.newRunHandler != nil {
		handler.hasCustomFormat = true
		handler.stdout, handler.stderr = w.newRunHandler(w.Writer(name, Stdout, nil)), w.newRunHandler(w.Writer(name, Stderr, nil))
	}
	return slog.New(handler)
}

// log never leads to a run, even after slog.SetDefault(w.Logger(name)).
func (w *Worker) log() *slog.Logger {
	logger := w.logger
	if logger == nil {
		logger = slog.Default()
	}
	if ours, _ := logger.Handler().(runHandler); ours.workersOwn != nil {
		return slog.New(ours.workersOwn)
	}
	return logger
}

type runHandler struct {
	next           slog.Handler
	findRun        func(context.Context) *run
	stdout, stderr slog.Handler // They are nil if what next hides is unknown.
	notice         string       // The run then gets this in place of its records.
	workersOwn     slog.Handler // For a [Worker.Logger], the worker's logger as it was.

	hasCustomFormat bool // Its stdout and stderr come from [WithRunHandler].
	defersToNext    bool // It is a [Handler] around another runHandler, which may hide more.
}

// sentKey holds the run that has a record already, so that a handler further in does not send it again.
type sentKey struct{}

func (h runHandler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.next.Enabled(ctx, level)
}

func (h runHandler) Handle(ctx context.Context, record slog.Record) error {
	if ctx == nil {
		ctx = context.Background()
	}
	r := h.findRun(ctx)
	if r == nil || ctx.Value(sentKey{}) == r || !h.next.Enabled(ctx, record.Level) {
		return h.next.Handle(ctx, record)
	}
	if h.defersToNext && h.next.(runHandler).findRun(ctx) == r {
		return h.next.Handle(ctx, record)
	}
	if h.stdout == nil {
		r.withheldNotice.Do(func() { r.native.writeError(h.notice) })
		return h.next.Handle(ctx, record)
	}
	record = resolvedRecord(record)
	return errors.Join(h.send(ctx, r, record.Clone()), h.next.Handle(context.WithValue(ctx, sentKey{}, r), record))
}

func (h runHandler) send(ctx context.Context, r *run, record slog.Record) error {
	stream, handler := Stdout, h.stdout
	if record.Level >= slog.LevelError {
		stream, handler = Stderr, h.stderr
	}
	record.Time = time.Time{} // Each line has a timestamp already.
	err := handler.Handle(ctx, record)
	if line, isFormatted := err.(formattedLine); isFormatted {
		_ = r.native.write(stream, []byte(line)) // It fails only after the run's end.
		return nil
	}
	return err
}

func (h runHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	if h.stdout != nil {
		attrs = resolved(attrs)
		h.stdout, h.stderr = h.stdout.WithAttrs(attrs), h.stderr.WithAttrs(attrs)
	}
	h.next = h.next.WithAttrs(attrs)
	return h
}

func (h runHandler) WithGroup(name string) slog.Handler {
	if name == "" {
		return h
	}
	if h.stdout != nil {
		h.stdout, h.stderr = h.stdout.WithGroup(name), h.stderr.WithGroup(name)
	}
	h.next = h.next.WithGroup(name)
	return h
}
