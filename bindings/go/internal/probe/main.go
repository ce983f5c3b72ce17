// The worker that black-box scenarios and benchmarks drive. tools/probes/README.md describes it.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"libsynapsys.invalid/synapsys"
)

var events *os.File

func note(kind, name string) {
	const clockMonotonic = 1
	var now syscall.Timespec
	// Sound: the kernel writes one Timespec, which outlives the call.
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, clockMonotonic, uintptr(unsafe.Pointer(&now)), 0)
	fmt.Fprintf(events, "%s %s %d.%09d\n", kind, name, now.Sec, now.Nsec)
}

func count(variable string) int {
	number, _ := strconv.Atoi(os.Getenv(variable))
	return number
}

func untilStopped(name string, linger time.Duration) func(context.Context) error {
	return func(ctx context.Context) error {
		note("start", name)
		<-ctx.Done()
		time.Sleep(linger)
		note("end", name)
		return ctx.Err()
	}
}

func processes(worker *synapsys.Worker) []synapsys.Process {
	all := []synapsys.Process{
		synapsys.EndlessContext("loop", untilStopped("loop", 0)),
		synapsys.EndlessContext("slow", untilStopped("slow", 3500*time.Millisecond),
			synapsys.WithOnStop(func() { note("stop", "slow") })),
		synapsys.Endless("deaf", func() error {
			time.Sleep(time.Minute)
			return nil
		}),
		synapsys.Progressive("job", func() error {
			fmt.Fprintln(worker.Writer("job", synapsys.Stdout, os.Stdout), "hello from job")
			note("start", "job")
			return nil
		}),
		synapsys.ProgressiveContext("long", func(ctx context.Context) error {
			for step := 0; step < 1200 && ctx.Err() == nil; step++ {
				time.Sleep(50 * time.Millisecond)
			}
			return ctx.Err()
		}),
		synapsys.Progressive("crash", func() error {
			note("start", "crash")
			return errors.New("boom")
		}),
		synapsys.Progressive("chatty", func() error {
			out := worker.Writer("chatty", synapsys.Stdout, os.Stdout)
			padding := strings.Repeat("x", 90)
			note("start", "chatty")
			for line := range count("PROBE_LINES") {
				fmt.Fprintf(out, "%09d %s\n", line, padding)
			}
			note("end", "chatty")
			return nil
		}),
	}
	for number := range count("PROBE_IDLE") {
		all = append(all, synapsys.EndlessContext(fmt.Sprint("idle-", number), untilStopped("loop", 0)))
	}
	return all
}

func must(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
}

func main() {
	terminated, restore := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer restore()
	var err error
	events, err = os.OpenFile(os.Getenv("PROBE_EVENTS"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	must(err)
	slog.SetLogLoggerLevel(slog.LevelDebug)
	worker, err := synapsys.New()
	must(err)
	must(worker.Register(processes(worker)...))
	must(worker.Start())
	note("ready", "worker")
	<-terminated.Done()
	if err := worker.Stop(context.Background()); !errors.Is(err, synapsys.ErrStillRunning) {
		must(err)
	}
}
