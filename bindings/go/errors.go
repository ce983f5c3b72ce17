//go:build cgo

package synapsys

import (
	"context"
	"errors"
	"fmt"
)

const prefix = "[Synapsys] "

// Every error of this package matches one of these with [errors.Is], except that [Worker.Stop]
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
