//go:build cgo

package synapsys

import (
	"context"
	"sync/atomic"
)

type runKey struct{}

// runOf returns nil if the context belongs to no run.
func runOf(ctx context.Context) *run {
	r, _ := ctx.Value(runKey{}).(*run)
	return r
}

// RunID returns Core's id for the run that a body's context belongs to. A start that is delivered
// twice has the same id both times. It is 0 outside a run, or if Core sent none.
func RunID(ctx context.Context) int64 {
	if r := runOf(ctx); r != nil {
		return r.native.id
	}
	return 0
}

// bodyContext is a body's context. It notes whether the body can have learned of its cancellation.
type bodyContext struct {
	context.Context
	hasTold atomic.Bool
}

// Done counts whenever it is called, since nothing shows who later receives from a channel. Making
// a derived context that can be cancelled calls it too.
func (c *bodyContext) Done() <-chan struct{} {
	c.hasTold.Store(true)
	return c.Context.Done()
}

func (c *bodyContext) Err() error {
	err := c.Context.Err()
	if err != nil {
		c.hasTold.Store(true)
	}
	return err
}

func (c *bodyContext) Value(key any) any {
	value := c.Context.Value(key)
	// In some versions of Go, context.Cause gets at the inner context this way and never calls Err.
	if value == any(c.Context) {
		_ = c.Err()
	}
	return value
}
