package synapsystest_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"testing"

	"libsynapsys.invalid/synapsys"
	"libsynapsys.invalid/synapsys/synapsystest"
)

func ticker(ctx context.Context) error {
	fmt.Fprintln(synapsys.RunWriter(ctx, synapsys.Stdout), "tick")
	<-ctx.Done()
	return ctx.Err()
}

func TestTicker(t *testing.T) {
	job := synapsystest.Start(t, synapsys.EndlessContext("ticker", ticker))
	job.WaitForOutput("tick")
	if result := job.Stop(); result.State != "idle" {
		t.Fatal(result.Reason)
	}
}

func TestAFailureAndAWorkersLogger(t *testing.T) {
	quiet := slog.New(slog.NewTextHandler(io.Discard, nil))
	worker, err := synapsys.New(synapsys.WithEnabled(false), synapsys.WithLogger(quiet))
	if err != nil {
		t.Fatal(err)
	}
	result := synapsystest.StartOn(t, worker, synapsys.Progressive("a", func() error {
		worker.Logger("a").Info("hello")
		return io.EOF
	})).Wait()
	if result.State != "failed" || result.Err != io.EOF || result.Reason != "EOF" ||
		!slices.Equal(result.Stdout, []string{"level=INFO msg=hello"}) || !slices.Equal(result.Stderr, []string{"EOF"}) {
		t.Fatalf("%+v", result)
	}
}
