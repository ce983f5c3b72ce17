//go:build cgo

package synapsys

import (
	"context"
	"log"
	"log/slog"
	"reflect"
)

// builtInHandler wraps the handler that slog begins with, which writes through the log package.
// Once slog.SetDefault has pointed that package at another handler, the built-in one would call
// itself and deadlock. The spare then writes where the log package used to.
type builtInHandler struct {
	slog.Handler
	spare slog.Handler
}

// wrapBuiltIn returns any other handler as it is.
func wrapBuiltIn(handler slog.Handler) slog.Handler {
	if isBuiltIn(handler) {
		console := log.New(log.Writer(), log.Prefix(), 0)
		withPrefix := writerFunc(func(line []byte) error { return console.Output(0, string(line)) })
		return builtInHandler{handler, slog.NewTextHandler(withPrefix, nil)}
	}
	return handler
}

func isBuiltIn(handler slog.Handler) bool {
	return reflect.TypeOf(handler).String() == "*slog.defaultHandler"
}

func (h builtInHandler) Handle(ctx context.Context, record slog.Record) error {
	if !isBuiltIn(slog.Default().Handler()) {
		return h.spare.Handle(ctx, record)
	}
	return h.Handler.Handle(ctx, record)
}

func (h builtInHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return builtInHandler{h.Handler.WithAttrs(attrs), h.spare.WithAttrs(attrs)}
}

func (h builtInHandler) WithGroup(name string) slog.Handler {
	return builtInHandler{h.Handler.WithGroup(name), h.spare.WithGroup(name)}
}
