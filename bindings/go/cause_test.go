package synapsys_test

import (
	"context"
	"errors"
	"testing"

	"libsynapsys.invalid/synapsys"
	"libsynapsys.invalid/synapsys/synapsystest"
)

func returnsTheCause(ctx context.Context) error {
	<-ctx.Done()
	return context.Cause(ctx)
}

// runningContext returns the context of a run of "a", whose body returns its cause.
func runningContext(t *testing.T) (*core, *synapsys.Worker, context.Context) {
	contexts := make(chan context.Context, 1)
	c, worker := serve(t, synapsys.EndlessContext("a", func(ctx context.Context) error {
		contexts <- ctx
		return returnsTheCause(ctx)
	}))
	c.obeys("a", "running", "running")
	ctx := <-contexts
	equal(t, context.Cause(ctx), nil)
	return c, worker, ctx
}

func wasStoppedBy(t *testing.T, ctx context.Context, cause error) {
	t.Helper()
	equal(t, context.Cause(ctx), cause)
	equal(t, errors.Is(cause, context.Canceled), true)
	equal(t, ctx.Err(), context.Canceled)
}

func TestTheCauseIsAnOperator(t *testing.T) {
	c, worker, ctx := runningContext(t)
	c.obeys("a", "stopping", "idle")
	must(t, worker.Stop(context.Background()))
	wasStoppedBy(t, ctx, synapsys.ErrStoppedByOperator)
	equal(t, c.output("a"), "")
}

func TestTheCauseIsAShutdown(t *testing.T) {
	c, worker, ctx := runningContext(t)
	must(t, worker.Stop(context.Background()))
	wasStoppedBy(t, ctx, synapsys.ErrStoppedByShutdown)
	equal(t, c.snapshot("a").state, "idle")
}

func TestTheCauseInAUnitTestIsAnOperator(t *testing.T) {
	result := synapsystest.Start(t, synapsys.EndlessContext("a", returnsTheCause)).Stop()
	equal(t, result.State, "idle")
	equal(t, result.Err, synapsys.ErrStoppedByOperator)
}

func TestTheCauseOfARunThatFinishesIsNoStop(t *testing.T) {
	var kept context.Context
	synapsystest.Run(t, synapsys.ProgressiveContext("a", func(ctx context.Context) error { kept = ctx; return nil }))
	equal(t, context.Cause(kept), context.Canceled)
}
