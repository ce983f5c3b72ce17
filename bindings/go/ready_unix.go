//go:build unix

package synapsys

// #include <synapsys.h>
import "C"

import (
	"os"
	"syscall"
)

type pollable = int

func eventPollable(worker *C.synapsys_worker) (pollable, C.synapsys_result) {
	descriptor := C.synapsys_worker_event_fd(worker)
	return pollable(descriptor), min(descriptor, C.SYNAPSYS_OK)
}

// whenReady calls drain now and each time the descriptor becomes readable, until that returns true.
// It waits in Go's own poller, and so holds no thread.
func whenReady(descriptor pollable, drain func() bool) error {
	// A copy, since a File closes what it is given.
	syscall.ForkLock.RLock()
	own, err := syscall.Dup(descriptor)
	if err == nil {
		syscall.CloseOnExec(own)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(own), "synapsys events")
	defer file.Close()
	connection, err := file.SyscallConn()
	if err != nil {
		return err
	}
	return connection.Read(func(uintptr) bool { return drain() })
}
