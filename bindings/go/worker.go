//go:build cgo

package synapsys

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"strings"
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
	native     *nativeWorker
	logger     *slog.Logger
	runHandler func(io.Writer) slog.Handler

	mutex     sync.RWMutex
	processes map[string]Process
	runs      map[string]*run // The runs that have not ended, by the name of their process.

	dispatching sync.Mutex // Held by the one goroutine that takes events.
	delivering  sync.Mutex // Held by the one goroutine that calls the logger.
	stopping    sync.Once
	started     chan error
	stopped     chan struct{}
	outcome     error         // Set before stopped is closed.
	delivered   chan struct{} // Closed after the last message.
}

// New checks the options and the environment. It does not contact Core.
func New(options ...Option) (*Worker, error) {
	w := &Worker{
		native:    newNativeWorker(),
		processes: map[string]Process{},
		runs:      map[string]*run{},
		started:   make(chan error, 1),
		delivered: make(chan struct{}),
		stopped:   make(chan struct{}),
	}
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

// Remove takes a process away. It takes no more starts, a run of it goes on and can be stopped,
// and it leaves the beats once Core has heard its last state. The worker keeps its functions only
// until that run has ended.
func (w *Worker) Remove(name string) error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if err := w.native.remove(name); err != nil {
		return err
	}
	delete(w.processes, strings.TrimSpace(name))
	return nil
}

// Start begins to beat, and returns. It waits for Core only with [WithFailFast], and a start that
// failed can be tried again.
func (w *Worker) Start() error {
	if _, err := w.native.eventDescriptor(); err != nil {
		return err
	}
	if err := w.native.beginStart(); err != nil {
		return err
	}
	go w.dispatch()
	return <-w.started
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
	select {
	case <-w.delivered:
	case <-ctx.Done():
	case <-time.After(loggerPatience):
	}
	return w.outcome
}

func (w *Worker) beginStop(budget time.Duration) {
	w.stopping.Do(func() {
		w.native.beginShutdown(budget)
		go w.dispatch()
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
