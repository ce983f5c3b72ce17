//go:build cgo

package synapsys

import (
	"context"
	"runtime"

	"libsynapsys.invalid/synapsys/internal/rehearsal"
)

func init() {
	rehearsal.Begin = func(worker, process any) rehearsal.Run {
		return rehearse(worker.(*Worker), process.(Process))
	}
}

func rehearse(worker *Worker, process Process) rehearsal.Run {
	native, ended := newRehearsal(process.name), make(chan struct{})
	runtime.SetFinalizer(native, (*nativeRun).free)
	var returned error
	body := process.body
	process.body = func(ctx context.Context) error {
		returned = body(ctx)
		return returned
	}
	r := newRun(process, native, func(string) {})
	if worker != nil {
		r = worker.newRun(process, native)
	}
	go r.execute(func() {
		if worker != nil {
			worker.forgetRun(r)
		}
		close(ended)
	})
	return rehearsal.Run{
		Stop:       func() { native.requestStop(); r.stop(ErrStoppedByOperator) },
		Ended:      ended,
		Transcript: native.transcript,
		Err:        func() error { return returned },
	}
}
