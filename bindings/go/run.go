//go:build cgo

package synapsys

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
)

type runKey struct{}

// run is one execution of a process.
type run struct {
	process  Process
	native   *nativeRun
	context  *bodyContext
	cancel   context.CancelCauseFunc
	logError func(string)

	beginEvents chan struct{} // Holds one notice that it is time to ask mayBegin again.
	waitEnded   chan struct{} // Closed when the body is about to be called.

	turns        sync.Mutex
	wasStopped   bool
	bodyHasEnded bool
	hooks        sync.WaitGroup
}

// RunID returns Core's id for the run that a body's context belongs to. A start that is delivered
// twice has the same id both times. It is 0 outside a run, or if Core sent none.
func RunID(ctx context.Context) int64 {
	if r, isInRun := ctx.Value(runKey{}).(*run); isInRun {
		return r.native.id
	}
	return 0
}

func newRun(process Process, native *nativeRun, logError func(string)) *run {
	r := &run{
		process:     process,
		native:      native,
		logError:    logError,
		beginEvents: make(chan struct{}, 1),
		waitEnded:   make(chan struct{}),
	}
	ctx, cancel := context.WithCancelCause(context.WithValue(context.Background(), runKey{}, r))
	r.context, r.cancel = &bodyContext{Context: ctx}, cancel
	return r
}

// execute calls ended once the run has been reported.
func (r *run) execute(ended func()) {
	body := func() error {
		if !r.waitToBegin() {
			return nil
		}
		return r.process.body(r.context)
	}
	guard(body, func(err error) {
		r.turns.Lock()
		r.bodyHasEnded = true
		r.turns.Unlock()
		// An error that is no failure in itself is the body's way of giving up.
		r.native.setStopSeen(err != nil || r.wasToldOfStop())
		r.cancel(nil)
		r.hooks.Wait()
		if r.wasStopped {
			r.launchHook("after-stop", r.process.afterStop)
			r.hooks.Wait()
			r.native.endStopHook()
		}
		if err == nil || (r.wasStopped && isOnly(err, isCancellation)) {
			r.native.report("", false)
		} else {
			r.native.report(describe(err), isOnly(err, comesOfAStop))
		}
		ended()
	})
}

// waitToBegin acknowledges the start, and gives Core time to hear of it. It returns false if the
// start was withdrawn first.
func (r *run) waitToBegin() bool {
	defer close(r.waitEnded)
	if !r.native.confirm() {
		return false
	}
	for !r.native.mayBegin() {
		<-r.beginEvents
	}
	return true
}

func (r *run) wakeToBegin() {
	select {
	case r.beginEvents <- struct{}{}:
	default:
	}
}

// wasToldOfStop leaves out the after-stop hook, which comes too late to cut the body short.
func (r *run) wasToldOfStop() bool {
	return r.wasStopped && (r.context.hasTold.Load() || r.process.onStop != nil)
}

// stop passes on the library's stop, with the library's cause unless one is given.
func (r *run) stop(cause error) {
	r.turns.Lock()
	defer r.turns.Unlock()
	if !r.bodyHasEnded && r.native.beginStopHook() {
		r.wasStopped = true
		r.cancel(cmp.Or(cause, r.native.stopCause()))
		r.launchHook("stop", r.process.onStop)
	}
}

func (r *run) launchHook(kind string, hook func() error) {
	if hook == nil {
		return
	}
	r.hooks.Add(1)
	afterTheWait := func() error {
		<-r.waitEnded
		return hook()
	}
	go guard(afterTheWait, func(err error) {
		defer r.hooks.Done()
		if err != nil {
			message := fmt.Sprintf("the %s hook of process %q failed: %s", kind, r.process.name, describe(err))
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

// isOnly differs from errors.Is in that a real error joined to a harmless one still counts.
func isOnly(err error, isHarmless func(error) bool) (is bool) {
	defer func() { _ = recover() }() // The methods of a nil pointer.
	for inner := err; inner != nil; inner = errors.Unwrap(inner) {
		if joined, isJoined := inner.(interface{ Unwrap() []error }); isJoined {
			return !slices.ContainsFunc(joined.Unwrap(), func(err error) bool { return !isOnly(err, isHarmless) })
		}
	}
	return isHarmless(err)
}

func isCancellation(err error) bool {
	return errors.Is(err, context.Canceled)
}

// These go by their text, since importing net/http and os/exec would put them in every program.
var wordsOfAStop = []string{
	"use of closed network connection", "http: Server closed", "grpc: the server has been stopped",
	"signal: killed", "signal: terminated", "signal: interrupt",
	"exit status 130", "exit status 137", "exit status 143",
}

// comesOfAStop knows what a body gets when its hook or its context closes or kills something.
func comesOfAStop(err error) bool {
	known := []error{context.Canceled, os.ErrClosed, os.ErrDeadlineExceeded, io.ErrClosedPipe}
	return slices.ContainsFunc(known, func(it error) bool { return errors.Is(err, it) }) ||
		slices.ContainsFunc(wordsOfAStop, func(it string) bool { return strings.HasSuffix(err.Error(), it) })
}

// describe is never empty, and survives an Error method that panics.
func describe(err error) string {
	if text := fmt.Sprint(err); text != "" {
		return text
	}
	return fmt.Sprintf("an error of type %T", err)
}
