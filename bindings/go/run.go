package synapsys

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
)

type runKey struct{}

// run is one execution of a process.
type run struct {
	process  Process
	native   *nativeRun
	cancel   context.CancelFunc
	logError func(string)

	turns        sync.Mutex
	wasStopped   bool
	bodyHasEnded bool
	hook         sync.WaitGroup
}

// RunID returns Core's id for the run that a body's context belongs to. A start that is delivered
// twice has the same id both times. It is 0 outside a run, or if Core sent none.
func RunID(ctx context.Context) int64 {
	if r, isInRun := ctx.Value(runKey{}).(*run); isInRun {
		return r.native.id
	}
	return 0
}

func newRun(process Process, native *nativeRun, logError func(string)) (*run, context.Context) {
	r := &run{process: process, native: native, logError: logError}
	ctx, cancel := context.WithCancel(context.WithValue(context.Background(), runKey{}, r))
	r.cancel = cancel
	return r, ctx
}

func (r *run) execute(ctx context.Context) {
	guard(func() error { return r.process.body(ctx) }, func(err error) {
		r.turns.Lock()
		r.bodyHasEnded = true
		r.turns.Unlock()
		r.cancel()
		r.hook.Wait()
		if err == nil || (r.wasStopped && isOnlyCancellation(err)) {
			r.native.end("")
		} else {
			r.native.end(describe(err))
		}
	})
}

func (r *run) stop() {
	r.turns.Lock()
	defer r.turns.Unlock()
	if r.wasStopped || r.bodyHasEnded {
		return
	}
	r.wasStopped = true
	r.cancel()
	if r.process.onStop == nil {
		return
	}
	r.hook.Add(1)
	go guard(r.process.onStop, func(err error) {
		defer r.hook.Done()
		if err != nil {
			message := fmt.Sprintf("the stop hook of process %q failed: %s", r.process.name, describe(err))
			_ = r.native.write(Stderr, []byte(message+"\n"))
			r.logError(message)
		}
	})
}

// guard calls then however the work ends: by returning, by a panic, or by runtime.Goexit.
func guard(work func() error, then func(error)) {
	err := errors.New("the goroutine ended with runtime.Goexit")
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
		then(err)
	}()
	err = work()
}

// isOnlyCancellation differs from errors.Is in that a real error joined to it still counts.
func isOnlyCancellation(err error) (is bool) {
	defer func() { _ = recover() }() // The methods of a nil pointer.
	for inner := err; inner != nil; inner = errors.Unwrap(inner) {
		if joined, isJoined := inner.(interface{ Unwrap() []error }); isJoined {
			return !slices.ContainsFunc(joined.Unwrap(), func(err error) bool { return !isOnlyCancellation(err) })
		}
	}
	return errors.Is(err, context.Canceled)
}

// describe is never empty, and survives an Error method that panics.
func describe(err error) string {
	if text := fmt.Sprint(err); text != "" {
		return text
	}
	return fmt.Sprintf("an error of type %T", err)
}
