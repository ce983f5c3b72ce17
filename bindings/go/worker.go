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

// A Worker reports a set of processes to Core, and carries out its commands. Its methods may be
// called from any goroutine. It is started once. Once it has stopped it can still give its status,
// and so keeps the library's event descriptor until it is garbage collected.
type Worker struct {
	native        *nativeWorker
	logger        *slog.Logger
	newRunHandler func(io.Writer) slog.Handler
	baseContext   context.Context

	mutex     sync.RWMutex
	processes map[string]Process
	runs      map[string]*run // The runs that have not ended, by the name of their process.

	dispatching sync.Mutex // Held by the one goroutine that takes events.
	logging     sync.Mutex // Held by the one goroutine that calls the logger.
	started     chan error
	stopping    sync.Once
	stopBegan   time.Time
	stopped     chan struct{}
	outcome     error         // Set before stopped is closed.
	logged      chan struct{} // Closed after the last message.

	jobGoroutines, loggerGoroutines goroutineSet
}

func newWorker() *Worker {
	return &Worker{
		native:      newNativeWorker(),
		baseContext: context.Background(),
		processes:   map[string]Process{},
		runs:        map[string]*run{},
		started:     make(chan error, 1),
		stopped:     make(chan struct{}),
		logged:      make(chan struct{}),
	}
}

// New checks the options and the environment. It does not contact Core.
func New(options ...Option) (*Worker, error) {
	w := newWorker()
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
	if err := w.native.beginStart(); err != nil {
		return err
	}
	go w.dispatch()
	return <-w.started
}

// Run starts the worker, serves until the context ends or [Worker.Stop] is called, and then stops
// within the shutdown timeout. A clean shutdown returns nil.
func (w *Worker) Run(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { w.beginStop(configuredBudget) })()
	if err := w.Start(); err != nil && (ctx.Err() == nil || !errors.Is(err, ErrState)) {
		return err
	}
	return w.waitForShutdown(context.Background())
}
