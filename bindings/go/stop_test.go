package synapsys_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"strings"
	"testing"
	"time"

	"libsynapsys.invalid/synapsys"
)

// lingering is a process "a" whose body ignores a stop until release is closed.
func lingering(release chan struct{}) synapsys.Process {
	return synapsys.Endless("a", func() error { <-release; return nil })
}

func health(t *testing.T, worker *synapsys.Worker) synapsys.Health {
	t.Helper()
	health, err := worker.Health()
	must(t, err)
	return health
}

func TestTheStatusIsStoppingAndThenStopped(t *testing.T) {
	release := make(chan struct{})
	c, worker := serve(t, lingering(release))
	c.obeys("a", "running", "running")
	cancelled, cancel := context.WithCancel(context.Background())
	cancel()
	equal(t, worker.Stop(cancelled), context.Canceled)
	equal(t, health(t, worker).Phase, "stopping")
	close(release)
	must(t, worker.Stop(context.Background()))

	last := health(t, worker)
	equal(t, last.Phase == "stopped" && !last.Connected && last.Beats > 0, true)
	config, err := worker.Config()
	must(t, err)
	equal(t, config.WorkerName, "test")
	processes, err := worker.Processes()
	must(t, err)
	equal(t, processes[0].CurrentState, "idle")
	equal(t, errors.Is(worker.Register(synapsys.EndlessContext("b", untilCancelled)), synapsys.ErrState), true)
}

func TestABodyThatEndsAfterTheShutdownShowsInTheStatusAndTheLog(t *testing.T) {
	release, messages := make(chan struct{}), make(chan string, 100)
	logger := slog.New(callbackHandler{slog.NewTextHandler(io.Discard, nil), func(message string) { messages <- message }})
	c, worker := setUp(t, synapsys.WithLogger(logger))
	must(t, worker.Register(synapsys.Endless("a", func() error { <-release; return io.ErrShortWrite })))
	must(t, worker.Start())
	c.obeys("a", "running", "running")
	soon, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	equal(t, errors.Is(worker.Stop(soon), context.DeadlineExceeded), true)
	until(t, "the shutdown is done", func() bool { return health(t, worker).Phase == "stopped" })
	close(release)
	until(t, "the status has the failure", func() bool {
		processes, err := worker.Processes()
		must(t, err)
		return processes[0].CurrentState == "failed"
	})
	until(t, "the failure is logged", func() bool { return len(messages) > 0 && strings.Contains(<-messages, "short write") })
}

func TestAWorkerThatNeverStartedHasAStatusAfterStop(t *testing.T) {
	_, worker := setUp(t)
	must(t, worker.Stop(context.Background()))
	equal(t, health(t, worker).Phase, "stopped")
}

func TestASecondStopWaitsAfterTheFirstGaveUp(t *testing.T) {
	cancelled, cancel := context.WithCancel(context.Background())
	cancel()
	expired, cancel := context.WithTimeout(context.Background(), -time.Hour)
	defer cancel()
	for _, first := range []context.Context{cancelled, expired} {
		release, second := make(chan struct{}), make(chan error)
		c, worker := serve(t, lingering(release))
		c.obeys("a", "running", "running")
		equal(t, errors.Is(worker.Stop(first), first.Err()), true)
		go func() { second <- worker.Stop(context.Background()) }()
		select {
		case err := <-second:
			t.Fatal("it returned with the body running:", err)
		case <-time.After(300 * time.Millisecond):
		}
		close(release)
		must(t, <-second)
	}
}

func TestStopFromABodyOrAHookDoesNotWaitForItself(t *testing.T) {
	for _, caller := range []string{"body", "stop hook", "after-stop hook"} {
		c, worker := setUp(t)
		stopIfIn := func(place string) func() error {
			return func() error {
				if place != caller {
					return nil
				}
				return worker.Stop(context.Background())
			}
		}
		body := func(ctx context.Context) error { return errors.Join(stopIfIn("body")(), untilCancelled(ctx)) }
		must(t, worker.Register(synapsys.EndlessContext("a", body,
			synapsys.WithOnStop(stopIfIn("stop hook")), synapsys.WithAfterStop(stopIfIn("after-stop hook")))))
		c.command("a", "running")
		result := make(chan error)
		go func() { result <- worker.Run(context.Background()) }()
		if caller != "body" {
			c.settles("a", "running")
			c.command("a", "stopping")
		}
		must(t, <-result)
		equal(t, c.snapshot("a").state, "idle")
	}
}

func TestStopWithARunsContextDoesNotWaitForThatRun(t *testing.T) {
	c, worker := setUp(t)
	result := make(chan error, 1)
	must(t, worker.Register(synapsys.EndlessContext("a", func(ctx context.Context) error {
		inner := make(chan error)
		go func() { inner <- worker.Stop(context.WithoutCancel(ctx)) }()
		result <- <-inner
		return nil
	})))
	c.command("a", "running")
	must(t, worker.Run(context.Background()))
	must(t, <-result)
}

func TestABodyThatStopsAnotherWorkerWaitsForIt(t *testing.T) {
	_, other := serve(t)
	phase := make(chan string, 1)
	c, _ := serve(t, synapsys.ProgressiveContext("a", func(ctx context.Context) error {
		err := other.Stop(ctx)
		last, _ := other.Health()
		phase <- last.Phase
		return err
	}))
	c.obeys("a", "running", "idle")
	equal(t, <-phase, "stopped")
}

type callbackHandler struct {
	slog.Handler
	callback func(message string)
}

func (h callbackHandler) Handle(_ context.Context, record slog.Record) error {
	h.callback(record.Message)
	return nil
}

func TestStopFromALogHandlerDoesNotWaitForItself(t *testing.T) {
	var worker *synapsys.Worker
	took := make(chan time.Duration, 1)
	stop := func(message string) {
		if strings.Contains(message, "finished") {
			_ = worker.Stop(context.Background())
			// The shutdown is over, so this call has only the logger left to wait for.
			began := time.Now()
			_ = worker.Stop(context.Background())
			took <- time.Since(began)
		}
	}
	c, worker := setUp(t, synapsys.WithLogger(slog.New(callbackHandler{slog.NewTextHandler(io.Discard, nil), stop})))
	must(t, worker.Register(synapsys.Progressive("a", func() error { return nil })))
	must(t, worker.Start())
	c.command("a", "running")
	equal(t, <-took < 900*time.Millisecond, true)
}
