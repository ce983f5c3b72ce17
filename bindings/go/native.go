package synapsys

// This file and ready_*.go hold every call into C. C never calls Go.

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
	eventBegin    = C.SYNAPSYS_EVENT_BEGIN
	eventStop     = C.SYNAPSYS_EVENT_STOP
	eventStarted  = C.SYNAPSYS_EVENT_STARTED
	eventFinished = C.SYNAPSYS_EVENT_FINISHED
	eventMessages = C.SYNAPSYS_EVENT_MESSAGES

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

var stopCauses = map[C.int32_t]error{
	C.SYNAPSYS_STOP_OPERATOR: ErrStoppedByOperator,
	C.SYNAPSYS_STOP_SHUTDOWN: ErrStoppedByShutdown,
	C.SYNAPSYS_STOP_HOST:     ErrStoppedByHost,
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
	event    *C.synapsys_event // The dispatcher's, so that a command costs no allocation of this size.
}

func newNativeWorker() *nativeWorker {
	worker := &nativeWorker{handle: C.synapsys_worker_new(), event: new(C.synapsys_event)}
	C.synapsys_worker_queue_messages(worker.handle)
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

func (w *nativeWorker) remove(name string) error {
	if err := refuseNUL(ErrArgument, "a process name", name); err != nil {
		return err
	}
	err := w.call(func(*C.synapsys_error) C.synapsys_result {
		return C.synapsys_worker_remove(w.handle, cString(name))
	})
	if err == ErrArgument {
		return explain(err, "no process is named %q", name)
	}
	return err
}

func (w *nativeWorker) beginStart() error {
	return w.call(func(detail *C.synapsys_error) C.synapsys_result {
		return C.synapsys_worker_begin_start(w.handle, detail)
	})
}

func (w *nativeWorker) beginShutdown(budget time.Duration) {
	timeout := C.int32_t(C.SYNAPSYS_CONFIGURED_TIMEOUT)
	if budget != configuredBudget {
		timeout = C.int32_t(min(budget.Milliseconds(), math.MaxInt32))
	}
	_ = w.call(func(*C.synapsys_error) C.synapsys_result {
		return C.synapsys_worker_begin_shutdown(w.handle, timeout)
	})
}

// printed calls a function that fills a buffer as snprintf does.
func printed(print func(*C.char, C.size_t) C.int64_t) ([]byte, C.synapsys_result) {
	for length := 0; ; {
		text := make([]byte, length+4096)
		length = int(print((*C.char)(unsafe.Pointer(&text[0])), C.size_t(len(text))))
		if length < len(text) {
			return text[:max(length, 0)], C.synapsys_result(min(length, C.SYNAPSYS_OK))
		}
	}
}

func (w *nativeWorker) status() (json []byte, err error) {
	err = w.call(func(*C.synapsys_error) (result C.synapsys_result) {
		json, result = printed(func(text *C.char, size C.size_t) C.int64_t {
			return C.synapsys_worker_status(w.handle, text, size)
		})
		return result
	})
	return json, err
}

func (w *nativeWorker) logError(text string) error {
	return w.call(func(*C.synapsys_error) C.synapsys_result {
		return C.synapsys_worker_log(w.handle, C.SYNAPSYS_LOG_ERROR, cString(escapeNUL(text)))
	})
}

type message struct {
	level slog.Level
	text  string
}

func (w *nativeWorker) nextMessage() (message, bool) {
	var next C.synapsys_event
	err := w.call(func(*C.synapsys_error) C.synapsys_result {
		return C.synapsys_worker_next_message(w.handle, &next)
	})
	return message{logLevels[next.level], C.GoString(&next.text[0])}, err == nil
}

func (w *nativeWorker) eventDescriptor() (descriptor pollable, err error) {
	err = w.call(func(*C.synapsys_error) (result C.synapsys_result) {
		descriptor, result = eventPollable(w.handle)
		return result
	})
	return descriptor, err
}

// The methods below are for the goroutine that frees the worker, so they need no lock.

type event struct {
	kind int32
	text string
	err  error // Of the start or the shutdown.
}

func (w *nativeWorker) nextEvent() (event, bool) {
	next := w.event
	result := C.synapsys_worker_next_event(w.handle, 0, next)
	found := event{int32(next.kind), C.GoString(&next.text[0]), toError(next.level)}
	if found.kind == eventStarted && found.err != nil {
		found.err = explained{found.err, found.text}
	}
	return found, result == C.SYNAPSYS_OK
}

func (w *nativeWorker) reserve(name string) *nativeRun {
	var handle *C.synapsys_run
	if C.synapsys_worker_reserve(w.handle, cString(name), 0, &handle) != C.SYNAPSYS_OK {
		return nil
	}
	return &nativeRun{handle: handle, id: int64(C.synapsys_run_id(handle))}
}

// A goroutine that waits for a lock inside C holds an OS thread, so runs enter it a few at a time.
var turnstile = make(chan struct{}, 16)

// A confirm waits for the disk, so it has a limit of its own and holds up no other call. Those that
// are inside together share a sync.
var confirmTurnstile = make(chan struct{}, 32)

// nativeRun refuses calls once it has ended.
type nativeRun struct {
	id       int64
	lifetime sync.RWMutex
	handle   *C.synapsys_run
}

func newRehearsal(name string) *nativeRun {
	handle := C.synapsys_run_rehearse(cString(strings.ToValidUTF8(name, "?")))
	return &nativeRun{handle: handle, id: int64(C.synapsys_run_id(handle))}
}

func (r *nativeRun) call(function func() C.synapsys_result) error {
	return r.callThrough(turnstile, function)
}

func (r *nativeRun) callThrough(limit chan struct{}, function func() C.synapsys_result) error {
	r.lifetime.RLock()
	defer r.lifetime.RUnlock()
	if r.handle == nil {
		return ErrRunEnded
	}
	limit <- struct{}{}
	defer func() { <-limit }()
	return toError(function())
}

func (r *nativeRun) confirm() bool {
	return r.callThrough(confirmTurnstile, func() C.synapsys_result { return C.synapsys_run_confirm(r.handle) }) == nil
}

// mayBegin does not wait. After false, a BEGIN event says when to ask again.
func (r *nativeRun) mayBegin() bool {
	var result C.synapsys_result
	_ = r.call(func() C.synapsys_result {
		result = C.synapsys_run_wait_to_begin(r.handle, 0)
		return result
	})
	return result != C.SYNAPSYS_TIMEOUT
}

func (r *nativeRun) setStopSeen(seen bool) {
	_ = r.call(func() C.synapsys_result { return C.synapsys_run_set_stop_seen(r.handle, C.bool(seen)) })
}

func (r *nativeRun) requestStop() {
	_ = r.call(func() C.synapsys_result { return C.synapsys_run_request_stop(r.handle) })
}

// beginStopHook skips the turnstile, so that no run can hold up the dispatcher.
func (r *nativeRun) beginStopHook() bool {
	r.lifetime.RLock()
	defer r.lifetime.RUnlock()
	return bool(C.synapsys_run_begin_stop_hook(r.handle))
}

// stopCause skips the turnstile, as beginStopHook does.
func (r *nativeRun) stopCause() error {
	r.lifetime.RLock()
	defer r.lifetime.RUnlock()
	return stopCauses[C.synapsys_run_stop_reason(r.handle)]
}

func (r *nativeRun) endStopHook() {
	_ = r.call(func() C.synapsys_result { return C.synapsys_run_end_stop_hook(r.handle) })
}

func (r *nativeRun) transcript() (json []byte) {
	_ = r.call(func() (result C.synapsys_result) {
		json, result = printed(func(text *C.char, size C.size_t) C.int64_t {
			return C.synapsys_run_transcript(r.handle, text, size)
		})
		return result
	})
	return json
}

func (r *nativeRun) write(stream Stream, bytes []byte) error {
	// A *C.char holds no pointers, so cgo accepts bytes that lie inside any Go object.
	data := (*C.char)(unsafe.Pointer(unsafe.SliceData(bytes)))
	return r.call(func() C.synapsys_result {
		return C.synapsys_run_write(r.handle, C.int32_t(stream), data, C.size_t(len(bytes)))
	})
}

// report takes an empty reason for a success.
func (r *nativeRun) report(reason string, mayComeOfAStop bool) {
	_ = r.call(func() C.synapsys_result {
		switch {
		case reason == "":
			return C.synapsys_run_complete(r.handle)
		case mayComeOfAStop:
			return C.synapsys_run_fail_unless_stopped(r.handle, cString(escapeNUL(reason)))
		default:
			return C.synapsys_run_fail(r.handle, cString(escapeNUL(reason)))
		}
	})
}

func (r *nativeRun) free() {
	r.lifetime.Lock()
	defer r.lifetime.Unlock()
	turnstile <- struct{}{}
	defer func() { <-turnstile }()
	C.synapsys_run_free(r.handle)
	r.handle = nil
}

func escapeNUL(text string) string {
	return strings.ReplaceAll(text, "\x00", `\0`)
}
