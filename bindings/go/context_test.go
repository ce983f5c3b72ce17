package synapsys_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"libsynapsys.invalid/synapsys"
)

func TestTheBaseContextGivesItsValuesAndNotItsCancellation(t *testing.T) {
	type key struct{}
	base, cancel := context.WithCancel(context.WithValue(context.Background(), key{}, []int{1}))
	cancel()
	c, worker := setUp(t, synapsys.WithBaseContext(base))
	seen := make(chan string, 2)
	look := func(ctx context.Context) { seen <- fmt.Sprint(ctx.Value(key{}), ctx.Err()) }
	must(t, worker.Register(synapsys.ProgressiveContext("a", func(ctx context.Context) error { look(ctx); return nil })))
	must(t, worker.Start())
	c.obeys("a", "running", "idle")
	coreSees(t, worker, look)
	equal(t, <-seen+", "+<-seen, "[1] <nil>, [1] <nil>")

	var none context.Context
	_, err := synapsys.New(synapsys.WithBaseContext(none))
	equal(t, errors.Is(err, synapsys.ErrArgument), true)
}
