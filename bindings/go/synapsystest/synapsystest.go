//go:build cgo

// Package synapsystest runs one of your processes in a unit test, with no Core. It writes no file.
//
// A body that logs with slog needs [synapsys.Handler] in its test too, or its records are not in the
// output.
package synapsystest

import (
	"encoding/json"
	"testing"
	"time"

	"libsynapsys.invalid/synapsys"
	"libsynapsys.invalid/synapsys/internal/rehearsal"
)

// Patience is how long a wait lasts before it fails the test.
var Patience = 10 * time.Second

// A Result is what Core would know of a run that has ended.
type Result struct {
	State  string   // "idle" or "failed".
	Reason string   // Why it failed.
	Err    error    // What the body returned.
	Output []string // Every line, in order.
	Stdout []string
	Stderr []string
}

// A Job is a run that is under way. It is stopped when the test ends.
type Job struct {
	t   testing.TB
	run rehearsal.Run
}

// Run runs a process that finishes by itself.
func Run(t testing.TB, process synapsys.Process) Result {
	t.Helper()
	return Start(t, process).Wait()
}

// Start begins a run, as a worker would.
func Start(t testing.TB, process synapsys.Process) *Job {
	return StartOn(t, nil, process)
}

// StartOn is for a body that writes through [synapsys.Worker.Writer] or [synapsys.Worker.Logger].
// The worker need not be started; make it with synapsys.WithEnabled(false).
func StartOn(t testing.TB, worker *synapsys.Worker, process synapsys.Process) *Job {
	t.Helper()
	run, err := rehearsal.Begin(worker, process)
	if err != nil {
		t.Fatal(err)
	}
	job := &Job{t, run}
	t.Cleanup(func() { job.Stop() })
	return job
}

// Output returns the lines so far.
func (j *Job) Output() []string {
	return j.result().Output
}

// WaitForOutput waits until a line contains the text.
func (j *Job) WaitForOutput(text string) {
	j.t.Helper()
	if !j.run.WaitForOutput(text, Patience) {
		j.t.Fatalf("no line contains %q; there are %q", text, j.Output())
	}
}

// Stop asks the run to stop, as an operator would, and waits.
func (j *Job) Stop() Result {
	j.t.Helper()
	j.run.Stop()
	return j.Wait()
}

// Wait waits for the end of the run.
func (j *Job) Wait() Result {
	j.t.Helper()
	select {
	case <-j.run.Ended:
	case <-time.After(Patience):
		j.t.Fatalf("the job is still running after %v", Patience)
	}
	result := j.result()
	result.Err = j.run.Err()
	return result
}

func (j *Job) result() Result {
	var transcript struct {
		State   string
		Outcome synapsys.Outcome
		Lines   [][2]string
	}
	text, err := j.run.Transcript()
	if err == nil {
		err = json.Unmarshal(text, &transcript)
	}
	if err != nil {
		j.t.Fatal(err)
	}
	result := Result{State: transcript.State, Reason: transcript.Outcome.Reason}
	for _, line := range transcript.Lines {
		stream := map[string]*[]string{"stdout": &result.Stdout, "stderr": &result.Stderr}[line[0]]
		result.Output, *stream = append(result.Output, line[1]), append(*stream, line[1])
	}
	return result
}
