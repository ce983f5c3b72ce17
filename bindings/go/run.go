//go:build cgo

package synapsys

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
)

// run is one execution of a process.
type run struct {
	worker  *Worker
	process Process
	native  *nativeRun
	context *bodyContext
	cancel  context.CancelCauseFunc

	beginEvents chan struct{} // Holds one notice that it is time to ask mayBegin again.
	waitEnded   chan struct{} // Closed when the body is about to be called.
	ended       chan struct{} // Closed when the run has been reported.
	returned    error         // What the body returned.

	mutex          sync.Mutex // Orders a stop and the body's end.
	wasStopped     bool
	bodyHasEnded   bool
	hooks          sync.WaitGroup
	withheldNotice sync.Once
}

func newRun(w *Worker, process Process, native *nativeRun) *run {
	r := &run{
		worker:      w,
		process:     process,
		native:      native,
		beginEvents: make(chan struct{}, 1),
		waitEnded:   make(chan struct{}),
		ended:       make(chan struct{}),
	}
	ctx, cancel := context.WithCancelCause(context.WithValue(w.baseContext, runKey{}, r))
	r.context, r.cancel = &bodyContext{Context: ctx}, cancel
	return r
}

// execute calls release once the run has been reported.
func (r *run) execute(release func()) {
	body := func() error {
		if r.waitToBegin() {
			r.returned = r.process.body(r.context)
		}
		return r.returned
	}
	r.runAsJob(body, func(err error) {
		r.report(err)
		release()
		r.worker.forgetRun(r)
		close(r.ended)
		if isClosed(r.worker.stopped) {
			r.worker.logMessages() // No event announces them any more.
		}
	})
}

// report waits for the hooks, and tells the library how the body ended.
func (r *run) report(err error) {
	r.mutex.Lock()
	r.bodyHasEnded = true
	r.mutex.Unlock()
	// An error that is no failure in itself is the body's way of giving up.
	r.native.setStopSeen(err != nil || r.wasToldOfStop())
	r.cancel(nil)
	r.hooks.Wait()
	if r.wasStopped {
		r.launchHook("after-stop", r.process.afterStop)
		r.hooks.Wait()
		r.native.endStopHook()
	}
	switch {
	case err == nil, r.wasStopped && isOnly(err, isCancellation):
		r.native.complete()
	case isOnly(err, comesOfAStop):
		r.native.failUnlessStopped(describe(err))
	default:
		r.native.fail(describe(err))
	}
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

// passOnStop tells the body of a stop that the library has for it.
func (r *run) passOnStop() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.bodyHasEnded {
		return
	}
	if cause := r.native.beginStopHook(); cause != nil {
		r.wasStopped = true
		r.cancel(cause)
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
	go r.runAsJob(afterTheWait, func(err error) {
		defer r.hooks.Done()
		if err != nil {
			text := fmt.Sprintf("the %s hook of process %q failed: %s", kind, r.process.name, describe(err))
			r.native.writeError(text)
			if isClosed(r.worker.stopped) || r.worker.native.logError(text) != nil {
				// The run has outlived its worker, or is a rehearsal.
				go r.worker.logMessages(message{slog.LevelError, prefix + text})
			}
		}
	})
}

// runAsJob calls then however the work ends: by returning, by a panic, or by runtime.Goexit.
func (r *run) runAsJob(work func() error, then func(error)) {
	defer r.worker.jobGoroutines.addCurrent()()
	err := errors.New("the goroutine ended with runtime.Goexit")
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
		then(err)
	}()
	err = work()
}
