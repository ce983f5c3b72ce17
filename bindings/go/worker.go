// Package synapsys lets the operators of a Synapsys Core start and stop this program's functions.
//
// It wraps libsynapsys, which it finds with pkg-config. Build with the tag synapsys_static to link
// that library statically.
//
// Each run of a process is a goroutine, and a stop cancels its context. Returning nil, or the
// context's error after a stop, leaves the process idle. Any other error, a panic or
// [runtime.Goexit] leaves it failed, and the reason reaches Core.
package synapsys

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"
	"time"
)

const (
	// Kept from a deadline, so that Stop has its answer before the context ends.
	deadlineMargin = 50 * time.Millisecond
	loggerPatience = time.Second
)

// A Worker reports a set of processes to Core, and carries out its commands. Its methods may be
// called from any goroutine. It is started once.
type Worker struct {
	native   *nativeWorker
	logger   *slog.Logger
	messages courier

	mutex     sync.RWMutex
	processes map[string]Process
	runs      map[string]*run // The latest of each process, which may have ended.

	dispatching sync.Once
	stopping    sync.Once
	budget      chan time.Duration
	stopped     chan struct{}
	outcome     error // Set before stopped is closed.
}

// New checks the options and the environment. It does not contact Core.
func New(options ...Option) (*Worker, error) {
	w := &Worker{
		native:    newNativeWorker(),
		processes: map[string]Process{},
		runs:      map[string]*run{},
		budget:    make(chan time.Duration, 1),
		stopped:   make(chan struct{}),
	}
	w.messages.logger = w.log
	for _, option := range append([]Option{WithFramework("go"), WithLogTarget("events")}, options...) {
		if option == nil {
			continue
		}
		if err := option(w); err != nil {
			return nil, err
		}
	}
	if err := w.native.checkSettings(); err != nil {
		return nil, err
	}
	return w, nil
}

func (w *Worker) log() *slog.Logger {
	if w.logger != nil {
		return w.logger
	}
	return slog.Default()
}

// Register adds processes, before or after [Worker.Start]. It stops at the first that is refused.
func (w *Worker) Register(processes ...Process) error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, process := range processes {
		if process.body == nil {
			return explain(ErrArgument, "process %q has no body", process.name)
		}
		if err := w.native.register(process.name, process.kind); err != nil {
			return err
		}
		w.processes[process.name] = process
	}
	return nil
}

// Start begins to beat, and returns. It waits for Core only with [WithFailFast], and a start that
// failed can be tried again.
func (w *Worker) Start() error {
	if err := w.native.start(); err != nil {
		return err
	}
	w.dispatching.Do(func() { go w.dispatch() })
	return nil
}

// Stop cancels every run, waits for them, and sends a final beat. The budget for all that is the
// context's deadline, or else the shutdown timeout. Bodies that outlive it are left running, and
// give [ErrStillRunning].
//
// If the context ends first, Stop returns its error and the shutdown goes on. A later call waits
// for the same shutdown. A body that stops its own worker does so from another goroutine.
func (w *Worker) Stop(ctx context.Context) error {
	budget := configuredBudget
	if deadline, hasDeadline := ctx.Deadline(); hasDeadline {
		left := max(time.Until(deadline), 0)
		budget = left - min(deadlineMargin, left/2)
	}
	w.beginStop(budget)
	select {
	case <-w.stopped:
	case <-ctx.Done():
		select {
		case <-w.stopped:
		default:
			return ctx.Err()
		}
	}
	w.messages.flush(ctx, loggerPatience)
	return w.outcome
}

func (w *Worker) beginStop(budget time.Duration) {
	w.stopping.Do(func() {
		w.budget <- budget
		w.native.requestShutdown()
		w.dispatching.Do(func() { go w.dispatch() })
	})
}

// Run starts the worker, serves until the context ends or [Worker.Stop] is called, and then stops
// within the shutdown timeout. A clean shutdown returns nil.
func (w *Worker) Run(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { w.beginStop(configuredBudget) })()
	if err := w.Start(); err != nil && (ctx.Err() == nil || !errors.Is(err, ErrState)) {
		return err
	}
	<-w.stopped
	return w.Stop(context.Background())
}

// Status returns the library's JSON account of its settings, connection, counters and processes.
// After the worker has stopped it returns [ErrState].
func (w *Worker) Status() (json.RawMessage, error) {
	return w.native.status()
}

// dispatch is the only goroutine that waits inside C.
func (w *Worker) dispatch() {
	w.handleEvents(true)
	w.outcome = w.native.shutdown(<-w.budget)
	w.handleEvents(false)
	w.native.free()
	close(w.stopped)
}

// handleEvents returns at the shutdown request, which comes after the stop of every run.
func (w *Worker) handleEvents(wait bool) {
	for {
		event, ok := w.native.nextEvent(wait)
		switch {
		case !ok || event.kind == eventShutdown:
			return
		case event.kind == eventStart:
			w.beginRun(event.text)
		case event.kind == eventStop:
			if r := w.latestRun(event.text); r != nil && r.native.shouldStop() {
				r.stop()
			}
		case event.kind == eventLog:
			w.messages.post(event.level, event.text)
		}
	}
}

func (w *Worker) beginRun(name string) {
	native := w.native.accept(name)
	if native == nil {
		return
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	r, ctx := newRun(w.processes[name], native, func(text string) { w.messages.post(slog.LevelError, prefix+text) })
	w.runs[name] = r
	go r.execute(ctx)
}

func (w *Worker) latestRun(name string) *run {
	w.mutex.RLock()
	defer w.mutex.RUnlock()
	return w.runs[name]
}
