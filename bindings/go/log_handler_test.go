package synapsys_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log"
	"log/slog"
	"os"
	"strings"
	"testing"
	"testing/slogtest"
	"time"

	"libsynapsys.invalid/synapsys"
	"libsynapsys.invalid/synapsys/synapsystest"
)

// coreSees returns the output of a run of "a" that does the work.
func coreSees(t *testing.T, worker *synapsys.Worker, work func(context.Context)) string {
	process := synapsys.ProgressiveContext("a", func(ctx context.Context) error { work(ctx); return nil })
	return strings.Join(synapsystest.StartOn(t, worker, process).Wait().Output, "\n")
}

// inContext gives every record this context, since slogtest logs with none.
type inContext struct {
	slog.Handler
	ctx context.Context
}

func (h inContext) Handle(_ context.Context, record slog.Record) error {
	return h.Handler.Handle(h.ctx, record)
}

func (h inContext) WithAttrs(attrs []slog.Attr) slog.Handler {
	return inContext{h.Handler.WithAttrs(attrs), h.ctx}
}

func (h inContext) WithGroup(name string) slog.Handler {
	return inContext{h.Handler.WithGroup(name), h.ctx}
}

// parseText reads a text handler's line whose values have no spaces.
func parseText(line string) map[string]any {
	record := map[string]any{}
	for _, field := range strings.Fields(line) {
		key, value, _ := strings.Cut(field, "=")
		group, path := record, strings.Split(key, ".")
		for _, name := range path[:len(path)-1] {
			if group[name] == nil {
				group[name] = map[string]any{}
			}
			group = group[name].(map[string]any)
		}
		group[path[len(path)-1]] = value
	}
	return record
}

func TestHandlerPassesSlogtest(t *testing.T) {
	var console bytes.Buffer
	var job *synapsystest.Job
	newHandler := func(t *testing.T) slog.Handler {
		console.Reset()
		contexts := make(chan context.Context)
		job = synapsystest.Start(t, synapsys.EndlessContext("a", func(ctx context.Context) error {
			contexts <- ctx
			return untilCancelled(ctx)
		}))
		return inContext{synapsys.Handler(slog.NewJSONHandler(&console, nil)), <-contexts}
	}
	onConsole := func(t *testing.T) (record map[string]any) {
		must(t, json.Unmarshal(console.Bytes(), &record))
		return record
	}
	inCore := func(t *testing.T) map[string]any {
		lines := job.Stop().Output
		equal(t, len(lines), 1)
		record := parseText(lines[0])
		// Core's lines have timestamps of their own, and slogtest wants one in the record.
		if at, hasTime := onConsole(t)[slog.TimeKey]; hasTime {
			record[slog.TimeKey] = at
		}
		return record
	}
	t.Run("console", func(t *testing.T) { slogtest.Run(t, newHandler, onConsole) })
	t.Run("Core", func(t *testing.T) { slogtest.Run(t, newHandler, inCore) })
}

func TestHandlerSendsARecordToTheRunOfItsContext(t *testing.T) {
	var console bytes.Buffer
	var kept context.Context
	logger := slog.New(synapsys.Handler(slog.NewTextHandler(&console, nil))).With("k", 1).WithGroup("g").With("m", 2)
	result := synapsystest.Run(t, synapsys.ProgressiveContext("a", func(ctx context.Context) error {
		derived, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Hour)
		defer cancel()
		logger.InfoContext(ctx, "own", "n", 3)
		logger.ErrorContext(derived, "derived")
		logger.Info("no context")
		logger.DebugContext(ctx, "below the level")
		coreSees(t, nil, func(other context.Context) { logger.InfoContext(other, "another run") })
		kept = ctx
		return nil
	}))
	equal(t, strings.Join(result.Stdout, "\n"), "level=INFO msg=own k=1 g.m=2 g.n=3")
	equal(t, strings.Join(result.Stderr, "\n"), "level=ERROR msg=derived k=1 g.m=2")
	must(t, logger.Handler().Handle(kept, slog.NewRecord(time.Now(), slog.LevelInfo, "late", 0)))
	equal(t, strings.Count(console.String(), "k=1 g.m=2"), 5)
}

type secret string

func (secret) LogValue() slog.Value { return slog.StringValue("hidden") }

type account struct {
	ID       int
	Password string `json:"-"`
	token    string
}

func TestHandlerShowsCoreNoMoreThanNextShows(t *testing.T) {
	masking := &slog.HandlerOptions{Level: slog.LevelWarn, ReplaceAttr: mask}
	for want, next := range map[string]slog.Handler{
		`level=WARN msg="it is ***" app.key=hidden app.pin=***`: slog.NewTextHandler(io.Discard, masking).WithGroup("app"),
		`level=WARN msg="it is ***" key=hidden pin=1234`:        slog.NewJSONHandler(io.Discard, masking),
		"[Synapsys] log records are not sent: the logger's handler may hide parts of them; put your handler around synapsys.Handler, not inside it": opaque{slog.NewTextHandler(io.Discard, masking)},
	} {
		handler := synapsys.Handler(next)
		equal(t, coreSees(t, nil, func(ctx context.Context) {
			// A handler that fans records out may not have asked whether they are enabled.
			_ = handler.Handle(ctx, slog.NewRecord(time.Now(), slog.LevelInfo, "below the level", 0))
			slog.New(handler).WarnContext(ctx, "it is hunter2", "key", secret("x"), "pin", 1234)
		}), want)
	}
}

func TestCoreSeesNoFieldThatJSONLeavesOut(t *testing.T) {
	next := slog.NewJSONHandler(io.Discard, nil)
	_, worker := setUp(t, synapsys.WithLogger(slog.New(next)))
	for _, logger := range []*slog.Logger{slog.New(synapsys.Handler(next)), worker.Logger("a")} {
		equal(t, coreSees(t, worker, func(ctx context.Context) {
			logger.InfoContext(ctx, "in", "who", account{7, "x", "y"}, "err", io.EOF, "none", nil)
		}), `level=INFO msg=in who="{\"ID\":7}" err=EOF none=<nil>`)
	}
}

func TestARecordReachesItsRunOnce(t *testing.T) {
	text := func(w io.Writer) slog.Handler { return slog.NewTextHandler(w, nil) }
	handler := synapsys.Handler(text(io.Discard))
	_, direct := setUp(t, synapsys.WithLogger(slog.New(handler)))
	_, wrapped := setUp(t, synapsys.WithLogger(slog.New(opaque{handler})), synapsys.WithRunHandler(text))
	for logger, worker := range map[*slog.Logger]*synapsys.Worker{
		direct.Logger("a"):  direct,
		wrapped.Logger("a"): wrapped,
		slog.New(synapsys.Handler(direct.Logger("a").Handler())): direct,
		slog.New(synapsys.Handler(handler)):                      nil,
		slog.New(opaque{handler}):                                nil,
	} {
		equal(t, coreSees(t, worker, func(ctx context.Context) { logger.InfoContext(ctx, "once") }), "level=INFO msg=once")
	}
}

func TestHandlerAroundAWorkersLoggerKeepsItsMasking(t *testing.T) {
	_, worker := setUp(t, synapsys.WithRunHandler(func(w io.Writer) slog.Handler {
		return slog.NewTextHandler(w, &slog.HandlerOptions{ReplaceAttr: mask})
	}))
	sent := func(handler slog.Handler) string {
		return coreSees(t, worker, func(ctx context.Context) { slog.New(handler).With("k", 1).InfoContext(ctx, "hunter2") })
	}
	wrapped := synapsys.Handler(worker.Logger("a").Handler())
	equal(t, sent(wrapped), "level=INFO msg=*** k=1")
	equal(t, sent(synapsys.Handler(wrapped)), "level=INFO msg=*** k=1")
	ofAnotherProcess := sent(synapsys.Handler(worker.Logger("b").Handler()))
	equal(t, strings.Contains(ofAnotherProcess, "not sent") && !strings.Contains(ofAnotherProcess, "hunter2"), true)
}

type counter struct{ calls int }

func (c *counter) LogValue() slog.Value {
	c.calls++
	return slog.IntValue(c.calls)
}

func TestLogValueRunsOnce(t *testing.T) {
	var console bytes.Buffer
	logger, n := slog.New(synapsys.Handler(slog.NewTextHandler(&console, nil))), &counter{}
	const want = "level=INFO msg=m a=1 b=2 g.c=3"
	equal(t, coreSees(t, nil, func(ctx context.Context) {
		logger.With("a", n).InfoContext(ctx, "m", "b", n, slog.Group("g", "c", n))
	}), want)
	equal(t, strings.HasSuffix(console.String(), want+"\n"), true)
	equal(t, n.calls, 3)
}

func TestHandlerCanWrapTheDefaultAndReplaceIt(t *testing.T) {
	var console bytes.Buffer
	defer func(logger *slog.Logger, flags int) {
		slog.SetDefault(logger)
		log.SetOutput(os.Stderr)
		log.SetFlags(flags)
		log.SetPrefix("")
	}(slog.Default(), log.Flags())
	log.SetOutput(&console)
	log.SetPrefix("app: ")
	slog.SetDefault(slog.New(synapsys.Handler(slog.Default().Handler())).With("k", 1))
	equal(t, coreSees(t, nil, func(ctx context.Context) {
		slog.InfoContext(ctx, "first")
		log.Print("second")
	}), "level=INFO msg=first k=1")
	equal(t, strings.Count(console.String(), "app: time="), 2)
	equal(t, strings.Count(console.String(), " k=1\n"), 2)
	equal(t, strings.Count(console.String(), "msg="), 2)
}
