//go:build cgo

package synapsys

import (
	"context"
	"errors"
	"fmt"
)

const prefix = "[Synapsys] "

// Every error that this package returns matches one of these with [errors.Is], except that [Worker.Stop]
// can also return its context's error.
var (
	ErrArgument    = errors.New(prefix + "invalid argument")
	ErrConfig      = errors.New(prefix + "invalid or missing setting")
	ErrState       = errors.New(prefix + "not allowed in this state")
	ErrUnreachable = errors.New(prefix + "Core is unreachable")
	ErrLimit       = errors.New(prefix + "limit reached")
	ErrSystem      = errors.New(prefix + "the system refused a thread or a descriptor")
	ErrInternal    = errors.New(prefix + "internal error")

	// ErrRunEnded comes from a [RunWriter] that is used after its run.
	ErrRunEnded = errors.New(prefix + "the run has ended")
	// ErrStillRunning means that bodies outlived the shutdown budget. It also matches
	// [context.DeadlineExceeded].
	ErrStillRunning = fmt.Errorf(prefix+"some processes are still running: %w", context.DeadlineExceeded)
)

// [context.Cause] of a body's context is one of these after a stop. Each also matches
// [context.Canceled] with [errors.Is], so a body may return it as it would the context's Err.
var (
	// ErrStoppedByOperator means a command from Core.
	ErrStoppedByOperator = fmt.Errorf(prefix+"stopped by an operator: %w", context.Canceled)
	// ErrStoppedByShutdown means that the worker is stopping.
	ErrStoppedByShutdown = fmt.Errorf(prefix+"stopped by the worker's shutdown: %w", context.Canceled)
	// ErrStoppedByHost means that this program gave up the run, as when another worker took its place.
	ErrStoppedByHost = fmt.Errorf(prefix+"stopped by this program: %w", context.Canceled)
)

// explained is one of the errors above, in words that name the cause.
type explained struct {
	kind    error
	message string
}

func (e explained) Error() string { return e.message }
func (e explained) Unwrap() error { return e.kind }

func explain(kind error, format string, arguments ...any) error {
	return explained{kind, prefix + fmt.Sprintf(format, arguments...)}
}
