//go:build cgo

package synapsys

import (
	"context"
	"errors"
	"io"
	"log"
	"log/slog"
	"reflect"
	"sync"
	"time"
	"unsafe"
)

const withheld = prefix + "log records are not sent: the logger's handler may hide parts of them; see WithRunHandler\n"

// Logger returns a logger to whichever run of the named process is under way, and to the worker's
// own logger. Core shows the records of Error and above as errors.
//
// Core gets no more than that logger lets out. With one of slog's own handlers, its level and its
// ReplaceAttr apply. What any other handler hides cannot be known, so Core then gets no record
// unless there is a [WithRunHandler].
func (w *Worker) Logger(name string) *slog.Logger {
	own := w.log().Handler()
	handler := runHandler{own: own, local: own.WithAttrs([]slog.Attr{slog.String("process", name)})}
	if isBuiltIn(own) {
		handler.own = sturdy{own, slog.NewTextHandler(log.Writer(), nil)}
		handler.local = handler.own.WithAttrs([]slog.Attr{slog.String("process", name)})
	}
	toCore := w.runHandler
	if toCore == nil {
		toCore = imitating(own)
	}
	if toCore == nil {
		handler.warn = w.onceInEachRun(name, withheld)
		toCore = func(io.Writer) slog.Handler { return slog.NewTextHandler(io.Discard, nil) }
	}
	handler.stdout, handler.stderr = toCore(w.Writer(name, Stdout, nil)), toCore(w.Writer(name, Stderr, nil))
	return slog.New(handler)
}

// log never leads to a run, even after slog.SetDefault(w.Logger(name)).
func (w *Worker) log() *slog.Logger {
	logger := w.logger
	if logger == nil {
		logger = slog.Default()
	}
	if ours, isOurs := logger.Handler().(runHandler); isOurs {
		return slog.New(ours.own)
	}
	return logger
}

func (w *Worker) onceInEachRun(name, line string) func() {
	var mutex sync.Mutex
	// A *run would keep the process's functions alive for as long as the logger.
	var told *nativeRun
	return func() {
		mutex.Lock()
		defer mutex.Unlock()
		if r := w.liveRun(name); r != nil && r.native != told {
			told = r.native
			_ = r.native.write(Stderr, []byte(line))
		}
	}
}

// imitating returns a way to make text handlers that hide what this handler hides, if that is known.
func imitating(handler slog.Handler) func(io.Writer) slog.Handler {
	var options slog.HandlerOptions
	var groups []string
	switch handler.(type) {
	case *slog.TextHandler, *slog.JSONHandler:
		// slog has no way to ask for these.
		common := reflect.Indirect(reflect.ValueOf(handler).Elem().Field(0))
		if !readField(common, "opts", &options) || !readField(common, "groups", &groups) {
			return nil
		}
	case sturdy:
	default:
		if !isBuiltIn(handler) {
			return nil
		}
	}
	return func(writer io.Writer) slog.Handler {
		var text slog.Handler = slog.NewTextHandler(writer, &slog.HandlerOptions{ReplaceAttr: options.ReplaceAttr})
		for _, group := range groups {
			text = text.WithGroup(group)
		}
		return text
	}
}

func readField[T any](from reflect.Value, name string, to *T) bool {
	if from.Kind() != reflect.Struct {
		return false
	}
	field := from.FieldByName(name)
	isThere := field.IsValid() && field.CanAddr() && field.Type() == reflect.TypeOf(*to)
	if isThere {
		// Sound: the field has just been seen to be a T, and a handler never changes it.
		*to = *(*T)(unsafe.Pointer(field.UnsafeAddr()))
	}
	return isThere
}

// isBuiltIn knows the handler that slog begins with, which writes through the log package.
func isBuiltIn(handler slog.Handler) bool {
	return reflect.TypeOf(handler).String() == "*slog.defaultHandler"
}

// sturdy is the built-in handler until slog.SetDefault points the log package at another. From
// then on that would call itself, and deadlock, so the spare writes where the log package did.
type sturdy struct {
	slog.Handler
	spare slog.Handler
}

func (h sturdy) Handle(ctx context.Context, record slog.Record) error {
	if !isBuiltIn(slog.Default().Handler()) {
		return h.spare.Handle(ctx, record)
	}
	return h.Handler.Handle(ctx, record)
}

func (h sturdy) WithAttrs(attrs []slog.Attr) slog.Handler {
	return sturdy{h.Handler.WithAttrs(attrs), h.spare.WithAttrs(attrs)}
}

func (h sturdy) WithGroup(name string) slog.Handler {
	return sturdy{h.Handler.WithGroup(name), h.spare.WithGroup(name)}
}

type runHandler struct {
	own                   slog.Handler // The worker's logger, as it was.
	local, stdout, stderr slog.Handler
	warn                  func() // Set if records are withheld.
}

func (h runHandler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.local.Enabled(ctx, level)
}

func (h runHandler) Handle(ctx context.Context, record slog.Record) error {
	toCore := h.stdout
	if record.Level >= slog.LevelError {
		toCore = h.stderr
	}
	if h.warn != nil {
		h.warn()
	}
	untimed := record.Clone()
	untimed.Time = time.Time{} // Each line has a timestamp already.
	return errors.Join(toCore.Handle(ctx, untimed), h.local.Handle(ctx, record))
}

func (h runHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.local, h.stdout, h.stderr = h.local.WithAttrs(attrs), h.stdout.WithAttrs(attrs), h.stderr.WithAttrs(attrs)
	return h
}

func (h runHandler) WithGroup(name string) slog.Handler {
	h.local, h.stdout, h.stderr = h.local.WithGroup(name), h.stdout.WithGroup(name), h.stderr.WithGroup(name)
	return h
}
