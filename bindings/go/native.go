package synapsys

// This file holds every call into C. C never calls Go.

// #include <synapsys.h>
import "C"

import (
	"log/slog"
	"math"
	"runtime"
	"strings"
	"sync"
	"time"
	"unsafe"
)

const (
	kindEndless     = C.SYNAPSYS_ENDLESS
	kindProgressive = C.SYNAPSYS_PROGRESSIVE

	eventStart    = C.SYNAPSYS_EVENT_START
	eventStop     = C.SYNAPSYS_EVENT_STOP
	eventShutdown = C.SYNAPSYS_EVENT_SHUTDOWN
	eventLog      = C.SYNAPSYS_EVENT_LOG

	configuredBudget time.Duration = -1
)

// A Stream is one of a run's two outputs.
type Stream int32

const (
	// Stdout is shown by Core as information.
	Stdout Stream = C.SYNAPSYS_STDOUT
	// Stderr is shown by Core as errors.
	Stderr Stream = C.SYNAPSYS_STDERR
)

var errorKinds = map[C.synapsys_result]error{
	C.SYNAPSYS_CLOSED:          ErrRunEnded,
	C.SYNAPSYS_TIMEOUT:         ErrStillRunning,
	C.SYNAPSYS_ERR_ARGUMENT:    ErrArgument,
	C.SYNAPSYS_ERR_CONFIG:      ErrConfig,
	C.SYNAPSYS_ERR_STATE:       ErrState,
	C.SYNAPSYS_ERR_UNREACHABLE: ErrUnreachable,
	C.SYNAPSYS_ERR_LIMIT:       ErrLimit,
	C.SYNAPSYS_ERR_SYSTEM:      ErrSystem,
}

var logLevels = map[C.int32_t]slog.Level{
	C.SYNAPSYS_LOG_DEBUG:   slog.LevelDebug,
	C.SYNAPSYS_LOG_INFO:    slog.LevelInfo,
	C.SYNAPSYS_LOG_WARNING: slog.LevelWarn,
	C.SYNAPSYS_LOG_ERROR:   slog.LevelError,
}

func toError(result C.synapsys_result) error {
	if kind, isKnown := errorKinds[result]; isKnown || result == C.SYNAPSYS_OK {
		return kind
	}
	return ErrInternal
}

// cString is Go memory, which the library copies before it returns.
func cString(text string) *C.char {
	return (*C.char)(unsafe.Pointer(unsafe.StringData(text + "\x00")))
}

func refuseNUL(kind error, what, text string) error {
	if strings.ContainsRune(text, 0) {
		return explain(kind, "%s must not contain a NUL character", what)
	}
	return nil
}

// Version returns the version of the native library.
func Version() string {
	return C.GoString(C.synapsys_version())
}

// nativeWorker refuses calls once it is freed.
type nativeWorker struct {
	lifetime sync.RWMutex
	handle   *C.synapsys_worker
}

func newNativeWorker() *nativeWorker {
	worker := &nativeWorker{handle: C.synapsys_worker_new()}
	// For one that is dropped without ever being started or stopped.
	runtime.SetFinalizer(worker, (*nativeWorker).free)
	return worker
}

func (w *nativeWorker) free() {
	w.lifetime.Lock()
	defer w.lifetime.Unlock()
	C.synapsys_worker_free(w.handle)
	w.handle = nil
}

func (w *nativeWorker) call(function func(*C.synapsys_error) C.synapsys_result) error {
	w.lifetime.RLock()
	defer w.lifetime.RUnlock()
	if w.handle == nil {
		return explain(ErrState, "the worker has been stopped; make a new one")
	}
	var detail C.synapsys_error
	err := toError(function(&detail))
	if detail.message[0] != 0 {
		return explained{err, C.GoString(&detail.message[0])}
	}
	return err
}

func (w *nativeWorker) set(key, value string) error {
	if err := refuseNUL(ErrConfig, key, key+value); err != nil {
		return err
	}
	return w.call(func(detail *C.synapsys_error) C.synapsys_result {
		return C.synapsys_worker_set(w.handle, cString(key), cString(value), detail)
	})
}

func (w *nativeWorker) checkSettings() error {
	return w.call(func(detail *C.synapsys_error) C.synapsys_result {
		return C.synapsys_worker_check_settings(w.handle, detail)
	})
}

func (w *nativeWorker) register(name string, kind int32) error {
	if err := refuseNUL(ErrArgument, "a process name", name); err != nil {
		return err
	}
	return w.call(func(detail *C.synapsys_error) C.synapsys_result {
		return C.synapsys_worker_register(w.handle, cString(name), C.int32_t(kind), nil, nil, detail)
	})
}

func (w *nativeWorker) start() error {
	return w.call(func(detail *C.synapsys_error) C.synapsys_result {
		return C.synapsys_worker_start(w.handle, detail)
	})
}

func (w *nativeWorker) status() (json []byte, err error) {
	err = w.call(func(*C.synapsys_error) C.synapsys_result {
		for length := 0; ; {
			json = make([]byte, length+4096)
			text := (*C.char)(unsafe.Pointer(&json[0]))
			length = int(C.synapsys_worker_status(w.handle, text, C.size_t(len(json))))
			if length < len(json) {
				json = json[:max(length, 0)]
				return C.synapsys_result(min(length, C.SYNAPSYS_OK))
			}
		}
	})
	return json, err
}

func (w *nativeWorker) requestShutdown() {
	w.lifetime.RLock()
	defer w.lifetime.RUnlock()
	C.synapsys_worker_request_shutdown(w.handle)
}

// The methods below are for the goroutine that frees the worker, so they need no lock.

type event struct {
	kind  int32
	level slog.Level
	text  string
}

func (w *nativeWorker) nextEvent(wait bool) (event, bool) {
	var next C.synapsys_event
	var timeout C.int32_t
	if wait {
		timeout = C.SYNAPSYS_FOREVER
	}
	result := C.synapsys_worker_next_event(w.handle, timeout, &next)
	return event{int32(next.kind), logLevels[next.level], C.GoString(&next.text[0])}, result == C.SYNAPSYS_OK
}

func (w *nativeWorker) accept(name string) *nativeRun {
	var handle *C.synapsys_run
	if C.synapsys_worker_accept(w.handle, cString(name), 0, &handle) != C.SYNAPSYS_OK {
		return nil
	}
	return &nativeRun{handle: handle, id: int64(C.synapsys_run_id(handle))}
}

func (w *nativeWorker) shutdown(budget time.Duration) error {
	timeout := C.int32_t(C.SYNAPSYS_CONFIGURED_TIMEOUT)
	if budget != configuredBudget {
		timeout = C.int32_t(min(budget.Milliseconds(), math.MaxInt32))
	}
	return toError(C.synapsys_worker_shutdown(w.handle, timeout))
}

// A goroutine that waits for a lock inside C holds an OS thread, so runs enter it a few at a time.
var turnstile = make(chan struct{}, 32)

// nativeRun refuses calls once it has ended.
type nativeRun struct {
	id       int64
	lifetime sync.RWMutex
	handle   *C.synapsys_run
}

func (r *nativeRun) shouldStop() bool {
	r.lifetime.RLock()
	defer r.lifetime.RUnlock()
	return bool(C.synapsys_run_should_stop(r.handle))
}

func (r *nativeRun) write(stream Stream, bytes []byte) error {
	r.lifetime.RLock()
	defer r.lifetime.RUnlock()
	if r.handle == nil {
		return ErrRunEnded
	}
	turnstile <- struct{}{}
	defer func() { <-turnstile }()
	// A *C.char holds no pointers, so cgo accepts bytes that lie inside any Go object.
	data := (*C.char)(unsafe.Pointer(unsafe.SliceData(bytes)))
	return toError(C.synapsys_run_write(r.handle, C.int32_t(stream), data, C.size_t(len(bytes))))
}

// end reports and frees the run. An empty reason is a success.
func (r *nativeRun) end(reason string) {
	r.lifetime.Lock()
	defer r.lifetime.Unlock()
	turnstile <- struct{}{}
	defer func() { <-turnstile }()
	if reason == "" {
		C.synapsys_run_complete(r.handle)
	} else {
		C.synapsys_run_fail(r.handle, cString(strings.ReplaceAll(reason, "\x00", `\0`)))
	}
	C.synapsys_run_free(r.handle)
	r.handle = nil
}
