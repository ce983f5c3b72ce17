package synapsys

// This file converts between the library's values and Go's. Only native*.go and poll_*.go call C,
// and C never calls Go.

// #include <synapsys.h>
import "C"

import (
	"log/slog"
	"math"
	"strings"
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

// cName is for a string that must arrive unchanged. C would take a NUL for its end.
func cName(name string) (*C.char, error) {
	if strings.ContainsRune(name, 0) {
		return nil, explain(ErrArgument, "a process name must not contain a NUL character")
	}
	return cText(name), nil
}

// cText spells out each NUL, so that the text arrives whole. The result is Go memory, which the
// library copies before it returns.
func cText(text string) *C.char {
	return cBytes([]byte(strings.ReplaceAll(text, "\x00", `\0`) + "\x00"))
}

// cBytes is sound for bytes inside any Go object, since a *C.char leads to no pointers.
func cBytes(bytes []byte) *C.char {
	return (*C.char)(unsafe.Pointer(unsafe.SliceData(bytes)))
}

func cTimeout(timeout time.Duration) C.int32_t {
	if timeout == configuredBudget {
		return C.SYNAPSYS_CONFIGURED_TIMEOUT
	}
	return C.int32_t(min(timeout.Milliseconds(), math.MaxInt32))
}

// readText calls a function that fills a buffer as snprintf does.
func readText(fill func(*C.char, C.size_t) C.int64_t) ([]byte, error) {
	for length := 0; ; {
		text := make([]byte, length+4096)
		length = int(fill(cBytes(text), C.size_t(len(text))))
		if length < 0 {
			return nil, toError(C.synapsys_result(length))
		}
		if length < len(text) {
			return text[:length], nil
		}
	}
}

// Version returns the version of the native library.
func Version() string {
	return C.GoString(C.synapsys_version())
}
