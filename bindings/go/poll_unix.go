//go:build unix

package synapsys

// #include <synapsys.h>
import "C"

import (
	"errors"
	"os"
	"syscall"
)

// openEventFile gives Go's poller a copy of the worker's event descriptor, so that a goroutine can
// wait for events without holding a thread. It is a copy because a File closes what it is given.
func openEventFile(worker *C.synapsys_worker) (*os.File, error) {
	descriptor := int(C.synapsys_worker_event_fd(worker))
	if descriptor < 0 {
		return nil, errors.New("the system refused one")
	}
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	copied, err := syscall.Dup(descriptor)
	if err != nil {
		return nil, err
	}
	syscall.CloseOnExec(copied)
	return os.NewFile(uintptr(copied), "synapsys events"), nil
}
