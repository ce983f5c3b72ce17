package synapsys_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"libsynapsys.invalid/synapsys"
	"libsynapsys.invalid/synapsys/synapsystest"
)

const cutShort = "cut short by the worker's shutdown"

// onlyExtraBeats leaves the first beat, and those that a start or a shutdown causes.
var onlyExtraBeats = []synapsys.Option{synapsys.WithPromptReports(false), synapsys.WithHeartbeatInterval(time.Hour)}

func TestAThousandBodiesBeginAfterASharedExtraBeat(t *testing.T) {
	c, worker := setUp(t, onlyExtraBeats...)
	var begun, early atomic.Int32
	for number := range 1000 {
		name := fmt.Sprint(number)
		must(t, worker.Register(synapsys.EndlessContext(name, func(ctx context.Context) error {
			if c.snapshot(name).ackToken != 1 {
				early.Add(1)
			}
			begun.Add(1)
			return untilCancelled(ctx)
		})))
		c.command(name, "running")
	}
	must(t, worker.Start())
	until(t, "every body has begun", func() bool { return begun.Load() == 1000 })
	equal(t, early.Load(), 0)
	// On a busy machine, starts that miss the beat get another, up to five in all.
	equal(t, c.beats.Load() <= 1+5, true)
}

func TestAShutdownDropsNoStartThatWaitsForCore(t *testing.T) {
	c, worker := setUp(t, onlyExtraBeats...)
	extraBeat, began := make(chan struct{}), make(chan struct{})
	holdTheExtraBeat := func(number int32) {
		if number == 2 {
			close(extraBeat)
			select {
			case <-began:
			case <-time.After(30 * time.Second):
			}
		}
	}
	c.beforeBeat.Store(&holdTheExtraBeat)
	must(t, worker.Register(synapsys.ProgressiveContext("a", func(ctx context.Context) error {
		close(began)
		return untilCancelled(ctx)
	})))
	c.command("a", "running")
	must(t, worker.Start())
	<-extraBeat
	must(t, worker.Stop(context.Background()))
	equal(t, c.snapshot("a").state, "failed")
	equal(t, strings.HasSuffix(c.output("a"), cutShort), true)
}

func TestAShutdownFailsTheProgressiveRunsThatLearnedOfIt(t *testing.T) {
	// The shutdown has reached every run once this is closed.
	stopped := make(chan struct{})
	poll := func(look func(context.Context) error) func(context.Context) error {
		return func(ctx context.Context) error {
			for look(ctx) == nil {
				time.Sleep(time.Millisecond)
			}
			return nil
		}
	}
	unaware := func(context.Context) error { <-stopped; return nil }
	var ready sync.WaitGroup
	ready.Add(1)
	endings := []struct {
		name, state string
		body        func(context.Context) error
		option      synapsys.ProcessOption
	}{
		{"returns the error", "failed", untilCancelled, nil},
		{"nil after Done", "failed", func(ctx context.Context) error { <-ctx.Done(); return nil }, nil},
		{"nil after Err", "failed", poll(context.Context.Err), nil},
		{"nil after Cause", "failed", poll(context.Cause), nil},
		{"derived", "failed", func(ctx context.Context) error {
			derived, cancel := context.WithTimeout(ctx, time.Hour)
			defer cancel()
			<-derived.Done()
			return nil
		}, nil},
		{"closed", "failed", func(context.Context) error { <-stopped; return net.ErrClosed }, nil},
		{"stop hook", "failed", unaware, synapsys.WithOnStop(func() {})},
		{"after-stop hook", "idle", unaware, synapsys.WithAfterStop(func() {})},
		{"never looks", "idle", unaware, nil},
		{"looked too early", "idle", func(ctx context.Context) error {
			err := ctx.Err()
			ready.Done()
			<-stopped
			return err
		}, nil},
		{"without cancel", "idle", func(ctx context.Context) error {
			derived, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Hour)
			defer cancel()
			<-stopped
			return derived.Err()
		}, nil},
		{"only writes", "idle", func(ctx context.Context) error {
			<-stopped
			_, err := fmt.Fprintln(synapsys.RunWriter(ctx, synapsys.Stdout), synapsys.RunID(ctx))
			return err
		}, nil},
	}
	c, worker := setUp(t)
	for _, ending := range endings {
		must(t, worker.Register(synapsys.ProgressiveContext(ending.name, ending.body, ending.option)))
		c.command(ending.name, "running")
	}
	must(t, worker.Register(synapsys.EndlessContext("endless", untilCancelled)))
	c.command("endless", "running")
	must(t, worker.Start())
	c.settles("endless", "running")
	for _, ending := range endings {
		c.settles(ending.name, "running")
	}
	ready.Wait()
	result := make(chan error)
	go func() { result <- worker.Stop(context.Background()) }()
	c.settles("endless", "idle")
	close(stopped)
	must(t, <-result)
	for _, ending := range endings {
		state, output := c.snapshot(ending.name).state, c.output(ending.name)
		if state != ending.state || strings.HasSuffix(output, cutShort) != (state == "failed") {
			t.Errorf("%s is %s, with %q", ending.name, state, output)
		}
	}
}

func TestASiblingStandsByAndCountsAsConnected(t *testing.T) {
	c, owner := serve(t, synapsys.EndlessContext("a", untilCancelled))
	c.obeys("a", "running", "running")
	resumed := make(chan struct{})
	sibling := c.newWorker()
	must(t, sibling.Register(synapsys.Endless("a", func() error { close(resumed); return nil })))
	must(t, sibling.Start())
	until(t, "the sibling stands by", func() bool {
		health, err := sibling.Health()
		return err == nil && health.Phase == "standby" && health.Connected
	})
	must(t, owner.Stop(context.Background()))
	select {
	case <-resumed:
	case <-time.After(30 * time.Second):
		t.Fatal("the sibling never took over")
	}
}

func filesInStateHome(t *testing.T) int {
	entries, err := os.ReadDir(os.Getenv("XDG_STATE_HOME"))
	must(t, err)
	return len(entries)
}

func TestTheRecordIsKeptUnlessItIsOff(t *testing.T) {
	for stateDir, files := range map[string]int{"": 1, "off": 0} {
		c, worker := setUp(t, synapsys.WithStateDir(stateDir))
		must(t, worker.Register(synapsys.Progressive("a", func() error { return nil })))
		must(t, worker.Start())
		c.obeys("a", "running", "idle")
		config, err := worker.Config()
		must(t, err)
		equal(t, config.StateDir, stateDir)
		must(t, worker.Stop(context.Background()))
		equal(t, filesInStateHome(t), files)
	}
}

func TestAUnitTestKeepsNoRecord(t *testing.T) {
	_, worker := setUp(t, synapsys.WithEnabled(false))
	must(t, worker.Start())
	process := synapsys.Progressive("a", func() error { return nil })
	equal(t, synapsystest.Run(t, process).State, "idle")
	equal(t, synapsystest.StartOn(t, worker, process).Wait().State, "idle")
	must(t, worker.Stop(context.Background()))
	equal(t, filesInStateHome(t), 0)
}
