package synapsys

// #include <synapsys.h>
import "C"

import (
	"log/slog"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"
)

// nativeWorker is the library's worker. The garbage collector frees it, so its status stays true for
// as long as anyone can ask.
//
// A goroutine that waits inside C holds an OS thread, so the worker and its runs queue for the
// library's locks here in Go. Nothing that waits for the disk or for Core holds either mutex.
type nativeWorker struct {
	mutex       sync.Mutex    // Held for each call, except those below.
	outputMutex sync.Mutex    // Held for a run's write, so that output delays no command.
	diskWaiters chan struct{} // Has an entry for each start that waits for the disk.

	handle    *C.synapsys_worker
	eventFile *os.File // Nil before the first start.
}

func newNativeWorker() *nativeWorker {
	w := &nativeWorker{handle: C.synapsys_worker_new(), diskWaiters: make(chan struct{}, 32)}
	C.synapsys_worker_queue_messages(w.handle)
	// This never waits for a shutdown, since a started worker is reachable until that is done.
	runtime.SetFinalizer(w, func(w *nativeWorker) { C.synapsys_worker_free(w.handle) })
	return w
}

func (w *nativeWorker) closeEventFile() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	_ = w.eventFile.Close()
}

func (w *nativeWorker) call(function func(*C.synapsys_error) C.synapsys_result) error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	var detail C.synapsys_error
	err := toError(function(&detail))
	if detail.message[0] != 0 {
		return explained{err, C.GoString(&detail.message[0])}
	}
	return err
}

func (w *nativeWorker) set(key, value string) error {
	if strings.ContainsRune(key+value, 0) {
		return explain(ErrConfig, "the setting %q must not contain a NUL character", key)
	}
	return w.call(func(detail *C.synapsys_error) C.synapsys_result {
		return C.synapsys_worker_set(w.handle, cText(key), cText(value), detail)
	})
}

func (w *nativeWorker) checkSettings() error {
	return w.call(func(detail *C.synapsys_error) C.synapsys_result {
		return C.synapsys_worker_check_settings(w.handle, detail)
	})
}

func (w *nativeWorker) register(name string, kind int32) error {
	text, err := cName(name)
	if err != nil {
		return err
	}
	return w.call(func(detail *C.synapsys_error) C.synapsys_result {
		return C.synapsys_worker_register(w.handle, text, C.int32_t(kind), nil, nil, detail)
	})
}

func (w *nativeWorker) remove(name string) error {
	text, err := cName(name)
	if err != nil {
		return err
	}
	err = w.call(func(*C.synapsys_error) C.synapsys_result { return C.synapsys_worker_remove(w.handle, text) })
	if err == ErrArgument {
		return explain(err, "no process is named %q", name)
	}
	return err
}

func (w *nativeWorker) beginStart() error {
	var refusal error
	err := w.call(func(detail *C.synapsys_error) C.synapsys_result {
		if w.eventFile == nil {
			if w.eventFile, refusal = openEventFile(w.handle); refusal != nil {
				return C.SYNAPSYS_ERR_SYSTEM
			}
		}
		return C.synapsys_worker_begin_start(w.handle, detail)
	})
	if refusal != nil {
		return explain(err, "cannot open a file descriptor for the worker's events: %v", refusal)
	}
	return err
}

func (w *nativeWorker) beginShutdown(budget time.Duration) {
	_ = w.call(func(*C.synapsys_error) C.synapsys_result {
		return C.synapsys_worker_begin_shutdown(w.handle, cTimeout(budget))
	})
}

func (w *nativeWorker) status() ([]byte, error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return readText(func(text *C.char, size C.size_t) C.int64_t {
		return C.synapsys_worker_status(w.handle, text, size)
	})
}

func (w *nativeWorker) logError(text string) error {
	return w.call(func(*C.synapsys_error) C.synapsys_result {
		return C.synapsys_worker_log(w.handle, C.SYNAPSYS_LOG_ERROR, cText(text))
	})
}

type message struct {
	level slog.Level
	text  string
}

func (w *nativeWorker) takeMessage() (message, bool) {
	var next C.synapsys_event
	err := w.call(func(*C.synapsys_error) C.synapsys_result {
		return C.synapsys_worker_next_message(w.handle, &next)
	})
	return message{logLevels[next.level], C.GoString(&next.text[0])}, err == nil
}

type event struct {
	kind int32
	text string
	err  error // The outcome of the start or the shutdown.
}

// waitForEvent may wait for long, so it uses the handle unlocked.
func (w *nativeWorker) waitForEvent() event {
	defer runtime.KeepAlive(w)
	w.mutex.Lock()
	file, err := w.eventFile.SyscallConn()
	w.mutex.Unlock()
	var next C.synapsys_event
	if err == nil {
		err = file.Read(func(uintptr) bool {
			return C.synapsys_worker_next_event(w.handle, 0, &next) == C.SYNAPSYS_OK
		})
	}
	if err != nil {
		// There is no file on Windows, or for a worker that is stopped without a start.
		C.synapsys_worker_next_event(w.handle, C.SYNAPSYS_FOREVER, &next)
	}
	return event{int32(next.kind), C.GoString(&next.text[0]), toError(next.level)}
}

// reserve returns nil if the start is no longer on offer.
func (w *nativeWorker) reserve(name string) *nativeRun {
	var handle *C.synapsys_run
	_ = w.call(func(*C.synapsys_error) C.synapsys_result {
		return C.synapsys_worker_reserve(w.handle, cText(name), 0, &handle)
	})
	if handle == nil {
		return nil
	}
	return &nativeRun{worker: w, handle: handle, id: int64(C.synapsys_run_id(handle))}
}
