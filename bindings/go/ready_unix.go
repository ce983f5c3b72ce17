//go:build cgo && unix

package synapsys

import (
	"os"
	"syscall"
)

// whenReady calls drain now and each time the descriptor becomes readable, until that returns true.
// It waits in Go's own poller, and so holds no thread.
func whenReady(descriptor int, drain func() bool) error {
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
