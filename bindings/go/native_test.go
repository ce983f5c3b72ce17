package synapsys_test

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"libsynapsys.invalid/synapsys"
	"libsynapsys.invalid/synapsys/synapsystest"
)

// fatalRecorder stands in for a test that is meant to fail.
type fatalRecorder struct {
	testing.TB
	message string
}

func (r *fatalRecorder) Fatal(arguments ...any) {
	r.message = fmt.Sprint(arguments...)
	runtime.Goexit()
}

func TestANULInANameOrASettingIsAnError(t *testing.T) {
	body := func() error { return nil }
	_, worker := setUp(t)
	must(t, worker.Register(synapsys.Endless("a", body)))
	equal(t, errors.Is(worker.Register(synapsys.Endless("b\x00c", body)), synapsys.ErrArgument), true)
	equal(t, errors.Is(worker.Remove("a\x00b"), synapsys.ErrArgument), true)
	for _, option := range []synapsys.Option{synapsys.WithSetting("host\x00x", "h"), synapsys.WithCoreToken("syn_a\x00b")} {
		_, err := synapsys.New(synapsys.WithEnabled(false), option)
		equal(t, errors.Is(err, synapsys.ErrConfig) && !strings.Contains(err.Error(), "syn_a"), true)
	}

	recorder, done := &fatalRecorder{TB: t}, make(chan struct{})
	go func() {
		defer close(done)
		synapsystest.Run(recorder, synapsys.Progressive("a\x00b", body))
	}()
	<-done
	equal(t, strings.Contains(recorder.message, "NUL"), true)
}

func TestTheErrorOfAHookArrivesWhole(t *testing.T) {
	hook := synapsys.WithOnStop(func() error { return errors.New("one\x00two\rthree") })
	_, worker := setUp(t)
	result := synapsystest.StartOn(t, worker, synapsys.EndlessContext("a", untilCancelled, hook)).Stop()
	equal(t, strings.Join(result.Stderr, "|"), `the stop hook of process "a" failed: one\0two|three`)
}
