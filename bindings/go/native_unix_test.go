//go:build unix

package synapsys_test

import (
	"context"
	"errors"
	"os"
	"runtime"
	"runtime/pprof"
	"strings"
	"syscall"
	"testing"

	"libsynapsys.invalid/synapsys"
)

func TestNoGoroutineWaitsInsideCForAnEvent(t *testing.T) {
	c, _ := serve(t, synapsys.EndlessContext("a", untilCancelled))
	c.obeys("a", "running", "running")
	until(t, "no goroutine is inside C", func() bool {
		var stacks strings.Builder
		must(t, pprof.Lookup("goroutine").WriteTo(&stacks, 2))
		return !strings.Contains(stacks.String(), "_Cfunc_")
	})
}

func TestAStoppedWorkerThatIsDroppedKeepsNoDescriptor(t *testing.T) {
	count := func() int {
		runtime.GC()
		open, err := os.ReadDir("/dev/fd")
		must(t, err)
		return len(open)
	}
	c, _ := setUp(t)
	before := count()
	for range 20 {
		worker, err := synapsys.New(synapsys.WithCoreURL(c.URL), synapsys.WithWorkerName("test"), synapsys.WithLogLevel("silent"))
		must(t, err)
		must(t, worker.Start())
		must(t, worker.Stop(context.Background()))
	}
	until(t, "the descriptors are closed", func() bool { return count() <= before })
}

func TestAStartWithNoDescriptorFailsAndCanBeTriedAgain(t *testing.T) {
	c, worker := setUp(t)
	must(t, worker.Register(synapsys.EndlessContext("a", untilCancelled)))
	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 0, Max: limit.Max}))
	err := worker.Start()
	must(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))
	if !errors.Is(err, synapsys.ErrSystem) || !strings.Contains(err.Error(), "file descriptor") {
		t.Fatal(err)
	}
	must(t, worker.Start())
	c.obeys("a", "running", "running")
}
