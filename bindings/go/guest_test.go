package synapsys_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"libsynapsys.invalid/synapsys"
)

func mask(groups []string, attr slog.Attr) slog.Attr {
	if attr.Key == "password" || (attr.Key == "pin" && len(groups) > 0 && groups[0] == "app") {
		return slog.String(attr.Key, "***")
	}
	return slog.String(attr.Key, strings.ReplaceAll(attr.Value.String(), "hunter2", "***"))
}

type opaque struct{ slog.Handler }

func TestCoreSeesNoMoreThanTheLoggerLetsOut(t *testing.T) {
	options := &slog.HandlerOptions{ReplaceAttr: mask, Level: slog.LevelWarn}
	masking := func(w io.Writer) slog.Handler { return slog.NewTextHandler(w, options) }
	const masked = `info level=WARN msg="it is ***" app.password=*** app.pin=***`
	for _, test := range []struct {
		handler    slog.Handler
		runHandler func(io.Writer) slog.Handler
		want       string
	}{
		{masking(io.Discard).WithGroup("app"), nil, masked},
		{slog.NewJSONHandler(io.Discard, options).WithGroup("app"), nil, masked},
		{opaque{masking(io.Discard)}, func(w io.Writer) slog.Handler { return masking(w).WithGroup("app") }, masked},
		{opaque{masking(io.Discard)}, nil, "error [Synapsys] log records are not sent: the logger's handler may hide parts of them; give synapsys.WithRunHandler a handler that hides the same"},
	} {
		c, worker := setUp(t, synapsys.WithLogger(slog.New(test.handler)), synapsys.WithRunHandler(test.runHandler))
		must(t, worker.Register(synapsys.Progressive("a", func() error {
			logger := worker.Logger("a")
			logger.Info("below the level")
			logger.With("password", "secret").Warn("it is hunter2", "pin", 1234)
			return nil
		})))
		must(t, worker.Start())
		c.obeys("a", "running", "idle")
		equal(t, c.output("a"), test.want)
	}
}

func TestARunsLoggerCanBeTheDefault(t *testing.T) {
	var console bytes.Buffer
	defer func(logger *slog.Logger, flags int) {
		slog.SetDefault(logger)
		log.SetOutput(os.Stderr)
		log.SetFlags(flags)
	}(slog.Default(), log.Flags())
	log.SetOutput(&console)
	c, worker := setUp(t, synapsys.WithLogger(nil))
	slog.SetDefault(worker.Logger("a"))
	must(t, worker.Register(synapsys.Progressive("a", func() error {
		slog.Info("through slog")
		log.Print("through log")
		return nil
	})))
	must(t, worker.Start())
	c.obeys("a", "running", "idle")
	must(t, worker.Stop(context.Background()))
	equal(t, c.output("a"), "info level=INFO msg=\"through slog\"\ninfo level=INFO msg=\"through log\"")
	for _, expected := range []string{"through slog", "through log", "finished"} {
		equal(t, strings.Count(console.String(), expected), 1)
	}
}

func TestWhatAStopCausesIsNoFailure(t *testing.T) {
	listen := func() net.Listener {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		return listener
	}
	listener, server := listen(), &http.Server{}
	c, _ := serve(t,
		synapsys.Endless("use of closed", func() error { _, err := listener.Accept(); return err }, synapsys.WithOnStop(listener.Close)),
		synapsys.Endless("Server closed", func() error { return fmt.Errorf("serving: %w", server.Serve(listen())) }, synapsys.WithOnStop(server.Close)),
		synapsys.EndlessContext("signal: killed", func(ctx context.Context) error { return exec.CommandContext(ctx, "sleep", "600").Run() }),
		synapsys.Progressive("unasked", func() error { return net.ErrClosed }),
	)
	for _, name := range []string{"use of closed", "Server closed", "signal: killed"} {
		c.obeys(name, "running", "running")
		c.obeys(name, "stopping", "idle")
		equal(t, strings.Contains(c.output(name), name), true)
	}
	c.obeys("unasked", "running", "failed")
}

func TestAfterStopFollowsTheBodyOfAStoppedRun(t *testing.T) {
	steps := make(chan string, 9)
	c, _ := serve(t,
		synapsys.ProgressiveContext("a", func(ctx context.Context) error {
			<-ctx.Done()
			steps <- "body"
			return nil
		}, synapsys.WithAfterStop(func() error { steps <- "hook"; return io.ErrShortWrite })),
		synapsys.Progressive("b", func() error { return nil }, synapsys.WithAfterStop(func() { t.Error("no stop came") })),
	)
	c.obeys("b", "running", "idle")
	c.obeys("a", "running", "running")
	c.obeys("a", "stopping", "idle")
	equal(t, <-steps+", "+<-steps, "body, hook")
	equal(t, c.output("a"), `error the after-stop hook of process "a" failed: short write`)
}

func TestStopEndsAStartThatWaitsForCore(t *testing.T) {
	deaf, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer deaf.Close()
	_, worker := setUp(t, synapsys.WithCoreURL("http://"+deaf.Addr().String()), synapsys.WithFailFast(true),
		synapsys.WithRequestTimeout(time.Hour), synapsys.WithShutdownTimeout(time.Hour))
	started := make(chan error)
	go func() { started <- worker.Start() }()
	connection, err := deaf.Accept()
	must(t, err)
	defer connection.Close()
	must(t, worker.Stop(context.Background()))
	equal(t, errors.Is(<-started, synapsys.ErrState), true)
}

func TestTheStatusIsTypedToo(t *testing.T) {
	const duration = 20 * time.Millisecond
	fails := func() error { time.Sleep(duration); return io.EOF }
	c, worker := serve(t, synapsys.Progressive("a", fails), synapsys.EndlessContext("b", untilCancelled))
	must(t, worker.Remove("b"))
	equal(t, errors.Is(worker.Remove("c"), synapsys.ErrArgument), true)
	c.obeys("a", "running", "failed")
	config, err := worker.Config()
	must(t, err)
	equal(t, fmt.Sprint(config.WorkerName, config.HeartbeatInterval, config.PromptReports, config.OutputShare), "test1s true 20")
	processes, err := worker.Processes()
	must(t, err)
	equal(t, processes[0].CurrentState, "failed")
	equal(t, *processes[0].LastOutcome, synapsys.Outcome{RunID: runID, Result: "failed", Reason: "EOF"})
	equal(t, fmt.Sprint(processes[0].Runs, processes[0].Failures), "1 1")
	equal(t, processes[0].LastDuration >= duration && processes[0].LastDuration < time.Minute, true)
	health, err := worker.Health()
	must(t, err)
	equal(t, health.Connected && health.Beats > 0 && !health.LastBeat.IsZero(), true)
}

func TestWithoutCgoTheOneErrorNamesIt(t *testing.T) {
	build := exec.Command("go", "build", "./examples/worker")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	output, _ := build.CombinedOutput()
	if lines := strings.Split(strings.TrimSpace(string(output)), "\n"); len(lines) != 2 || !strings.Contains(lines[1], "needs_cgo") {
		t.Fatal(string(output))
	}
}
