//go:build cgo

package synapsys

import (
	"context"
	"time"
)

const (
	// deadlineMargin is kept from a deadline, so that Stop has its answer before the context ends.
	deadlineMargin = 50 * time.Millisecond
	// loggerTimeout limits the wait for the logger to take the last messages.
	loggerTimeout = time.Second
)

// Stop cancels every run, waits for them, and sends a final beat. The budget for all that is the
// context's deadline, or else the shutdown timeout. Bodies that outlive it are left running, and
// give [ErrStillRunning]. No beat follows the shutdown, so Core shows them as stopping until the next
// launch, even if a later call returns nil.
//
// If the context ends first, Stop returns its error and the shutdown goes on. A later call waits
// for the same shutdown, and then for any bodies that outlived it: until its own deadline, or else
// until the shutdown timeout has passed since the first call.
//
// Called by one of the worker's own bodies or hooks, or from any goroutine with the context of one of
// its live runs, it begins the shutdown and returns nil at once.
func (w *Worker) Stop(ctx context.Context) error {
	budget := configuredBudget
	if deadline, hasDeadline := ctx.Deadline(); hasDeadline {
		left := max(time.Until(deadline), 0)
		budget = left - min(deadlineMargin, left/2)
	}
	isFirst := w.beginStop(budget)
	if w.isCalledByJob(ctx) {
		return nil
	}
	err := w.waitForShutdown(ctx)
	if err == ErrStillRunning && !isFirst {
		return w.waitForRuns(ctx)
	}
	return err
}

func (w *Worker) isCalledByJob(ctx context.Context) bool {
	r := runOf(ctx)
	return w.jobGoroutines.hasCurrent() || (r != nil && r.worker == w && !isClosed(r.ended))
}

func (w *Worker) beginStop(budget time.Duration) (isFirst bool) {
	w.stopping.Do(func() {
		isFirst, w.stopBegan = true, time.Now()
		w.native.beginShutdown(budget)
		go w.dispatch() // There is none before a start, or after one that failed.
	})
	return isFirst
}

func (w *Worker) waitForShutdown(ctx context.Context) error {
	if !waitUntilClosed(ctx, w.stopped) {
		return ctx.Err()
	}
	if !w.loggerGoroutines.hasCurrent() {
		ctx, cancel := context.WithTimeout(ctx, loggerTimeout)
		defer cancel()
		waitUntilClosed(ctx, w.logged)
	}
	return w.outcome
}

func (w *Worker) waitForRuns(ctx context.Context) error {
	deadline, hasDeadline := ctx.Deadline()
	if !hasDeadline {
		config, _ := w.Config()
		deadline = w.stopBegan.Add(config.ShutdownTimeout)
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	for _, r := range w.liveRuns() {
		if !waitUntilClosed(ctx, r.ended) {
			return ErrStillRunning
		}
	}
	return nil
}

// waitUntilClosed returns false if the context ends with the channel still open.
func waitUntilClosed(ctx context.Context, channel <-chan struct{}) bool {
	select {
	case <-channel:
	case <-ctx.Done():
	}
	return isClosed(channel)
}

func isClosed(channel <-chan struct{}) bool {
	select {
	case <-channel:
		return true
	default:
		return false
	}
}
