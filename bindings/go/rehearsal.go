//go:build cgo

package synapsys

import "libsynapsys.invalid/synapsys/internal/rehearsal"

func init() {
	rehearsal.Begin = func(worker, process any) (rehearsal.Run, error) {
		return rehearse(worker.(*Worker), process.(Process))
	}
}

func rehearse(w *Worker, process Process) (rehearsal.Run, error) {
	if w == nil {
		w = newWorker()
	}
	native, err := w.native.rehearse(process.name)
	if err != nil {
		return rehearsal.Run{}, err
	}
	r := newRun(w, process, native)
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.runs[process.name] = r
	go r.execute(func() {})
	return rehearsal.Run{
		Stop:          func() { native.rehearseStop(); r.passOnStop() },
		Ended:         r.ended,
		WaitForOutput: native.waitForOutput,
		Transcript:    native.transcript,
		Err:           func() error { return r.returned },
	}, nil
}
