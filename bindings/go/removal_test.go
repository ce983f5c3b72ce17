package synapsys_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"libsynapsys.invalid/synapsys"
)

// watched returns a process, and a function that says whether what it captured has been collected.
func watched(name string, body func(context.Context) error) (synapsys.Process, func() bool) {
	var isCollected atomic.Bool
	captured := new([64]byte)
	runtime.SetFinalizer(captured, func(*[64]byte) { isCollected.Store(true) })
	process := synapsys.ProgressiveContext(name, func(ctx context.Context) error {
		defer runtime.KeepAlive(captured)
		return body(ctx)
	}, synapsys.WithOnStop(func() { runtime.KeepAlive(captured) }))
	return process, func() bool {
		runtime.GC()
		return isCollected.Load()
	}
}

func TestARemovedProcessThatHasRunIsReleased(t *testing.T) {
	process, isCollected := watched("a", func(context.Context) error { return nil })
	c, worker := serve(t, process)
	c.obeys("a", "running", "idle")
	equal(t, errors.Is(worker.Remove("a\x00b"), synapsys.ErrArgument), true)
	equal(t, isCollected(), false)
	must(t, worker.Remove(" a "))
	until(t, "the body is collected", isCollected)
}

func TestARemovedProcessThatIsRunningCanBeStoppedAndIsThenReleased(t *testing.T) {
	process, isCollected := watched("a", untilCancelled)
	c, worker := serve(t, process)
	c.obeys("a", "running", "running")
	must(t, worker.Remove("a"))
	equal(t, isCollected(), false)
	c.obeys("a", "stopping", "idle")
	until(t, "the body is collected", isCollected)
}

// opaqueHandler is none of slog's own, so a logger warns each run once that it withholds records.
type opaqueHandler struct{ slog.Handler }

func TestALoggerKeepsNoRemovedProcessAlive(t *testing.T) {
	c, worker := setUp(t, synapsys.WithLogger(slog.New(opaqueHandler{slog.NewTextHandler(io.Discard, nil)})))
	logger := worker.Logger("a")
	process, isCollected := watched("a", func(context.Context) error {
		logger.Info("inside")
		return nil
	})
	must(t, worker.Register(process))
	must(t, worker.Start())
	c.obeys("a", "running", "idle")
	must(t, worker.Remove("a"))
	until(t, "the body is collected", isCollected)
	logger.Info("after the run")
}

func TestAProcessThatIsRegisteredAgainDoesNotOverlapItsOldRun(t *testing.T) {
	release := make(chan struct{})
	c, worker := serve(t, lingering(release))
	c.obeys("a", "running", "running")
	must(t, worker.Remove("a"))
	var newRuns atomic.Int32
	must(t, worker.Register(synapsys.EndlessContext("a", func(ctx context.Context) error {
		newRuns.Add(1)
		return untilCancelled(ctx)
	})))
	c.obeys("a", "running", "running")
	c.obeys("a", "stopping", "stopping")
	equal(t, newRuns.Load(), 0)
	close(release)
	c.settles("a", "idle")
	c.obeys("a", "running", "running")
	until(t, "the new body runs", func() bool { return newRuns.Load() == 1 })
}

func TestRemovalsTakeLinearTime(t *testing.T) {
	timeToRemove := func(count int) time.Duration {
		_, worker := setUp(t, onlyExtraBeats...)
		must(t, worker.Start())
		for number := range count {
			must(t, worker.Register(synapsys.EndlessContext(fmt.Sprint(number), untilCancelled)))
		}
		began := time.Now()
		for number := range count {
			must(t, worker.Remove(fmt.Sprint(number)))
		}
		return time.Since(began)
	}
	// Quadratic time would be 400 times as long. A busy machine gets more tries.
	until(t, "20 times as many take under 100 times as long", func() bool { return timeToRemove(20000) < 100*timeToRemove(1000) })
}
