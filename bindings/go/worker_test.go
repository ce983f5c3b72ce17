package synapsys_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"runtime"
	"runtime/pprof"
	"strings"
	"testing"
	"time"

	"libsynapsys.invalid/synapsys"
)

func TestEverySettingHasAnOption(t *testing.T) {
	worker, err := synapsys.New(
		synapsys.WithCoreURL("https://core.invalid/"), synapsys.WithWorkerName("w"),
		synapsys.WithCoreTokenFile("t"), synapsys.WithHost("h"), synapsys.WithFramework("f"),
		synapsys.WithEnabled(false), synapsys.WithHeartbeatInterval(90*time.Second),
		synapsys.WithConnectTimeout(1500*time.Millisecond), synapsys.WithRequestTimeout(time.Hour),
		synapsys.WithShutdownTimeout(500*time.Microsecond), synapsys.WithFailFast(true),
		synapsys.WithCaptureConsole(false), synapsys.WithLogLevel("ERROR"),
		synapsys.WithLogTarget("stderr"), synapsys.WithCAFile("a"), synapsys.WithClientCertFile("c"),
		synapsys.WithClientKeyFile("k"), synapsys.WithPromptReports(true), synapsys.WithResyncTokens(false),
		synapsys.WithOutputShare(5), synapsys.WithStateDir("s"), synapsys.WithResume(false),
	)
	must(t, err)
	text, err := worker.Status()
	must(t, err)
	var status struct{ Settings map[string]any }
	must(t, json.Unmarshal(text, &status))
	equal(t, fmt.Sprint(status.Settings), "map[ca-file:a capture-console:false client-cert-file:c "+
		"client-key-file:k connect-timeout:1500ms core-token-file:t core-url:https://core.invalid "+
		"enabled:false fail-fast:true framework:f heartbeat-interval:90000ms host:h log-level:error "+
		"log-target:stderr output-share:5 prompt-reports:true request-timeout:3600000ms resume:false resync-tokens:false "+
		"shutdown-timeout:0ms state-dir:s worker-name:w]")
}

func TestErrorsMatchAndNameTheirCause(t *testing.T) {
	c, worker := setUp(t, synapsys.WithFailFast(true))
	c.Close()
	body := func() error { return nil }
	_, missing := synapsys.New()
	_, withNUL := synapsys.New(synapsys.WithHost("a\x00b"))
	for _, test := range []struct {
		err, kind error
		words     string
	}{
		{missing, synapsys.ErrConfig, "core-url"},
		{withNUL, synapsys.ErrConfig, "NUL"},
		{worker.Register(synapsys.Endless("a", nil)), synapsys.ErrArgument, "no body"},
		{worker.Register(synapsys.Endless("\xff", body)), synapsys.ErrArgument, "UTF-8"},
		{worker.Register(synapsys.Endless("a", body), synapsys.Endless(" a", body)), synapsys.ErrArgument, "already"},
		{worker.Start(), synapsys.ErrUnreachable, c.URL},
		{errors.Join(worker.Stop(context.Background()), worker.Start()), synapsys.ErrState, "shut down"},
	} {
		if !errors.Is(test.err, test.kind) || !strings.Contains(test.err.Error(), test.words) {
			t.Errorf("got %v, want %v about %q", test.err, test.kind, test.words)
		}
	}
}

func TestHowABodyEnds(t *testing.T) {
	var nilPointer *fs.PathError
	endings := []struct {
		name, state, output string
		afterStop           bool
		end                 func() error
	}{
		{"nil", "idle", "", false, func() error { return nil }},
		{"error", "failed", `error 100% \0 bad`, false, func() error { return errors.New("100% \x00 bad") }},
		{"silent error", "failed", "*errors.errorString", false, func() error { return errors.New("") }},
		{"nil pointer", "failed", "<nil>", true, func() error { return nilPointer }},
		{"panic", "failed", "worker_test.go", false, func() error { panic("boom") }},
		{"goexit", "failed", "Goexit", false, func() error { runtime.Goexit(); return nil }},
		{"unasked", "failed", "canceled", false, func() error { return context.Canceled }},
		{"wrapped", "idle", "", true, func() error { return fmt.Errorf("read: %w", context.Canceled) }},
		{"joined", "failed", "EOF", true, func() error { return errors.Join(context.Canceled, io.EOF) }},
	}
	c, worker := setUp(t)
	for _, ending := range endings {
		must(t, worker.Register(synapsys.ProgressiveContext(ending.name, func(ctx context.Context) error {
			if ending.afterStop {
				<-ctx.Done()
			}
			return ending.end()
		})))
		c.command(ending.name, "running")
	}
	must(t, worker.Start())
	for _, ending := range endings {
		if ending.afterStop {
			c.settles(ending.name, "running")
			c.command(ending.name, "stopping")
		}
		c.settles(ending.name, ending.state)
		if output := c.output(ending.name); !strings.Contains(output, ending.output) {
			t.Errorf("%s: Core got %q", ending.name, output)
		}
	}
	equal(t, c.snapshot("nil").framework, "go")
}

func TestTheRunWaitsForItsHookWhoseErrorFailsNothing(t *testing.T) {
	closed, mayReturn := make(chan struct{}), make(chan struct{})
	hook := func() error {
		close(closed)
		<-mayReturn
		return io.ErrClosedPipe
	}
	c, _ := serve(t,
		synapsys.Endless("a", func() error { <-closed; return nil }, synapsys.WithOnStop(hook)),
		synapsys.Progressive("b", func() error { return nil }, synapsys.WithOnStop(func() { t.Error("no stop came") })),
	)
	c.obeys("a", "running", "running")
	c.obeys("a", "stopping", "stopping")
	c.obeys("b", "running", "idle")
	equal(t, c.snapshot("a").state, "stopping")
	close(mayReturn)
	c.settles("a", "idle")
	equal(t, c.output("a"), `error the stop hook of process "a" failed: io: read/write on closed pipe`)
}

func TestWritersAndLoggers(t *testing.T) {
	var local, tee bytes.Buffer
	var kept io.Writer
	c, worker := setUp(t, synapsys.WithLogger(slog.New(slog.NewTextHandler(&local, nil))))
	named, logger := worker.Writer("a", synapsys.Stdout, &tee), worker.Logger("a").With("k", 1)
	fmt.Fprintln(named, "before")
	must(t, worker.Register(synapsys.ProgressiveContext("a", func(ctx context.Context) error {
		inside := &struct {
			pointer *int
			text    [7]byte
		}{new(int), [7]byte([]byte("inside\n"))}
		kept = synapsys.RunWriter(ctx, synapsys.Stderr)
		fmt.Fprintln(kept, synapsys.RunID(ctx))
		named.Write(inside.text[:])
		named.Write(nil)
		logger.Debug("unwanted")
		logger.WithGroup("g").Warn("careful", "n", 2)
		logger.Error("bad")
		return nil
	})))
	must(t, worker.Start())
	c.obeys("a", "running", "idle")
	must(t, worker.Stop(context.Background()))

	_, err := fmt.Fprintln(kept, "late")
	equal(t, err, synapsys.ErrRunEnded)
	_, err = fmt.Fprintln(named, "after")
	must(t, err)
	equal(t, c.output("a"), fmt.Sprint("error ", runID, "\ninfo inside\n",
		"info level=WARN msg=careful k=1 g.n=2\nerror level=ERROR msg=bad k=1"))
	equal(t, tee.String(), "before\ninside\nafter\n")
	for _, expected := range []string{"msg=bad process=a k=1", `[Synapsys] process \"a\" finished`} {
		equal(t, strings.Count(local.String(), expected), 1)
	}
}

func noGoroutineRemains(t *testing.T) {
	until(t, "no goroutine of the package remains", func() bool {
		var stacks strings.Builder
		must(t, pprof.Lookup("goroutine").WriteTo(&stacks, 2))
		return !strings.Contains(stacks.String(), "/synapsys.")
	})
}

func TestABodyMayOutliveStop(t *testing.T) {
	for _, timeout := range []time.Duration{-time.Hour, time.Second} {
		release, wrote := make(chan struct{}), make(chan error)
		c, worker := setUp(t, synapsys.WithShutdownTimeout(time.Second))
		must(t, worker.Register(synapsys.EndlessContext("deaf", func(ctx context.Context) error {
			<-ctx.Done()
			<-release
			_, err := fmt.Fprintln(synapsys.RunWriter(ctx, synapsys.Stdout), "late")
			wrote <- err
			return nil
		})))
		must(t, worker.Start())
		c.obeys("deaf", "running", "running")
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		equal(t, errors.Is(worker.Stop(ctx), context.DeadlineExceeded), true)
		equal(t, worker.Stop(context.Background()), synapsys.ErrStillRunning)
		close(release)
		must(t, <-wrote)
		noGoroutineRemains(t)
	}
}

func TestRunServesUntilItsContextEnds(t *testing.T) {
	c, worker := setUp(t)
	must(t, worker.Register(synapsys.EndlessContext("a", untilCancelled)))
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error)
	go func() { result <- worker.Run(ctx) }()
	c.obeys("a", "running", "running")
	cancel()
	must(t, <-result)
	equal(t, c.snapshot("a").state, "idle")

	_, worker = setUp(t)
	must(t, worker.Run(ctx))
	noGoroutineRemains(t)
}

type stuckWriter chan struct{}

func (w stuckWriter) Write(text []byte) (int, error) {
	<-w
	return len(text), nil
}

func TestAStuckLoggerHoldsUpNeitherCommandsNorStop(t *testing.T) {
	stuck := make(stuckWriter)
	defer close(stuck)
	c, worker := setUp(t, synapsys.WithLogger(slog.New(slog.NewTextHandler(stuck, nil))))
	must(t, worker.Register(synapsys.EndlessContext("a", untilCancelled)))
	must(t, worker.Start())
	c.obeys("a", "running", "running")
	must(t, worker.Stop(context.Background()))
}

func TestAThousandRunsTakeFewThreads(t *testing.T) {
	c, worker := setUp(t)
	for number := range 1000 {
		name := fmt.Sprint(number)
		must(t, worker.Register(synapsys.EndlessContext(name, func(ctx context.Context) error {
			defer fmt.Fprintln(synapsys.RunWriter(ctx, synapsys.Stdout), "bye")
			return untilCancelled(ctx)
		})))
		c.command(name, "running")
	}
	must(t, worker.Start())
	c.settles("999", "running")
	must(t, worker.Stop(context.Background()))
	for number := range 1000 {
		equal(t, c.output(fmt.Sprint(number)), "info bye\ninfo [Synapsys] stopped by the worker's shutdown")
	}
	if threads := pprof.Lookup("threadcreate").Count(); threads > 64+runtime.GOMAXPROCS(0) {
		t.Fatal(threads, "threads were created")
	}
	noGoroutineRemains(t)
}
