package synapsys

// #include <synapsys.h>
import "C"

import (
	"runtime"
	"time"
)

// nativeRun is the library's run. Once it is freed its handle is nil, which the library refuses.
type nativeRun struct {
	worker *nativeWorker // Its mutexes guard the handle.
	handle *C.synapsys_run
	id     int64
}

func (r *nativeRun) locked(function func()) {
	r.worker.mutex.Lock()
	defer r.worker.mutex.Unlock()
	function()
}

func (r *nativeRun) free() {
	r.worker.outputMutex.Lock()
	defer r.worker.outputMutex.Unlock()
	r.locked(func() {
		C.synapsys_run_free(r.handle)
		r.handle = nil
	})
}

// confirm waits for the disk, so it holds no mutex. Only the goroutine that frees the run calls it.
func (r *nativeRun) confirm() bool {
	r.worker.diskWaiters <- struct{}{}
	defer func() { <-r.worker.diskWaiters }()
	return C.synapsys_run_confirm(r.handle) == C.SYNAPSYS_OK
}

// mayBegin does not wait. After false, a BEGIN event says when to ask again.
func (r *nativeRun) mayBegin() (may bool) {
	r.locked(func() { may = C.synapsys_run_wait_to_begin(r.handle, 0) != C.SYNAPSYS_TIMEOUT })
	return may
}

func (r *nativeRun) setStopSeen(seen bool) {
	r.locked(func() { C.synapsys_run_set_stop_seen(r.handle, C.bool(seen)) })
}

// beginStopHook returns who stopped the run. It returns nil if nobody has, and after the first time.
func (r *nativeRun) beginStopHook() (cause error) {
	r.locked(func() {
		if C.synapsys_run_begin_stop_hook(r.handle) {
			cause = stopCauses[C.synapsys_run_stop_reason(r.handle)]
		}
	})
	return cause
}

func (r *nativeRun) endStopHook() {
	r.locked(func() { C.synapsys_run_end_stop_hook(r.handle) })
}

func (r *nativeRun) complete() {
	r.locked(func() { C.synapsys_run_complete(r.handle) })
}

func (r *nativeRun) fail(reason string) {
	r.locked(func() { C.synapsys_run_fail(r.handle, cText(reason)) })
}

func (r *nativeRun) failUnlessStopped(reason string) {
	r.locked(func() { C.synapsys_run_fail_unless_stopped(r.handle, cText(reason)) })
}

func (r *nativeRun) writeError(text string) {
	r.locked(func() { C.synapsys_run_write_error(r.handle, cText(text)) })
}

func (r *nativeRun) write(stream Stream, bytes []byte) error {
	r.worker.outputMutex.Lock()
	defer r.worker.outputMutex.Unlock()
	if r.handle == nil {
		return ErrRunEnded
	}
	return toError(C.synapsys_run_write(r.handle, C.int32_t(stream), cBytes(bytes), C.size_t(len(bytes))))
}

// rehearse returns a run that belongs to no Core. It can be read after its end, so the garbage
// collector frees it.
func (w *nativeWorker) rehearse(name string) (*nativeRun, error) {
	text, err := cName(name)
	if err != nil {
		return nil, err
	}
	handle := C.synapsys_run_rehearse(text)
	if handle == nil {
		return nil, explain(ErrArgument, "%q cannot be the name of a process", name)
	}
	r := &nativeRun{worker: w, handle: handle, id: int64(C.synapsys_run_id(handle))}
	runtime.SetFinalizer(r, (*nativeRun).free)
	return r, nil
}

func (r *nativeRun) rehearseStop() {
	r.locked(func() { C.synapsys_run_rehearse_stop(r.handle, C.SYNAPSYS_STOP_OPERATOR) })
}

func (r *nativeRun) waitForOutput(text string, timeout time.Duration) bool {
	defer runtime.KeepAlive(r)
	return C.synapsys_run_wait_for_output(r.handle, cText(text), cTimeout(max(timeout, 0))) == C.SYNAPSYS_OK
}

func (r *nativeRun) transcript() ([]byte, error) {
	defer runtime.KeepAlive(r)
	return readText(func(text *C.char, size C.size_t) C.int64_t {
		return C.synapsys_run_transcript(r.handle, text, size)
	})
}
