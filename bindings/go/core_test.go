package synapsys_test

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"libsynapsys.invalid/synapsys"
)

const runID = 1<<63 - 1

func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "SYNAPSYS_") {
			os.Unsetenv(name)
		}
	}
	os.Unsetenv("STATE_DIRECTORY")
	os.Exit(m.Run())
}

type process struct {
	Name         string `json:"name"`
	DesiredState string `json:"desiredState"`
	DesiredToken int64  `json:"desiredToken"`
	RunID        int64  `json:"runId"`
	framework    string
	state        string
	ackToken     int64
	lines        []string
}

// core repeats each process's latest command, and remembers what it is told.
type core struct {
	*httptest.Server
	t         *testing.T
	mutex     sync.Mutex
	processes map[string]*process

	beats      atomic.Int32
	beforeBeat atomic.Pointer[func(number int32)]
}

func (c *core) ServeHTTP(response http.ResponseWriter, request *http.Request) {
	var beat struct {
		Framework string
		Processes []struct {
			Name, CurrentState string
			AckToken           int64
		}
		Logs []struct{ ProcessName, Level, Message string }
	}
	_ = json.NewDecoder(request.Body).Decode(&beat)
	if number, hook := c.beats.Add(1), c.beforeBeat.Load(); hook != nil {
		(*hook)(number)
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	reply := []*process{}
	for _, reported := range beat.Processes {
		p := c.process(reported.Name)
		p.framework, p.state, p.ackToken = beat.Framework, reported.CurrentState, reported.AckToken
		reply = append(reply, p)
	}
	for _, line := range beat.Logs {
		p := c.process(line.ProcessName)
		p.lines = append(p.lines, line.Level+" "+line.Message)
	}
	_ = json.NewEncoder(response).Encode(map[string]any{"processes": reply})
}

func (c *core) process(name string) *process {
	if c.processes[name] == nil {
		c.processes[name] = &process{Name: name, DesiredState: "idle", RunID: runID}
	}
	return c.processes[name]
}

func (c *core) snapshot(name string) process {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return *c.process(name)
}

func (c *core) command(name, desired string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.process(name).DesiredState = desired
	c.process(name).DesiredToken++
}

func (c *core) settles(name, state string) {
	c.t.Helper()
	until(c.t, name+" is "+state, func() bool {
		p := c.snapshot(name)
		return p.state == state && p.ackToken == p.DesiredToken
	})
}

func (c *core) obeys(name, desired, state string) {
	c.t.Helper()
	c.command(name, desired)
	c.settles(name, state)
}

func (c *core) output(name string) string {
	return strings.Join(c.snapshot(name).lines, "\n")
}

func setUp(t *testing.T, options ...synapsys.Option) (*core, *synapsys.Worker) {
	// The default state folder is made in here. Each test has its own, so no two share a worker.
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	c := &core{t: t, processes: map[string]*process{}}
	c.Server = httptest.NewServer(c)
	t.Cleanup(c.Close)
	return c, c.newWorker(options...)
}

func (c *core) newWorker(options ...synapsys.Option) *synapsys.Worker {
	worker, err := synapsys.New(append([]synapsys.Option{
		synapsys.WithCoreURL(c.URL),
		synapsys.WithCoreToken("syn_token"),
		synapsys.WithWorkerName("test"),
		synapsys.WithHeartbeatInterval(time.Second),
		synapsys.WithPromptReports(true),
		synapsys.WithLogger(slog.New(slog.NewTextHandler(io.Discard, nil))),
	}, options...)...)
	must(c.t, err)
	c.t.Cleanup(func() { _ = worker.Stop(context.Background()) })
	return worker
}

func serve(t *testing.T, processes ...synapsys.Process) (*core, *synapsys.Worker) {
	c, worker := setUp(t)
	must(t, worker.Register(processes...))
	must(t, worker.Start())
	return c, worker
}

func untilCancelled(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func until(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never true:", what)
		}
	}
}
