package synapsys

// #include <synapsys.h>
import "C"

import (
	"syscall"
	"unsafe"
)

type pollable = syscall.Handle

func eventPollable(worker *C.synapsys_worker) (handle pollable, result C.synapsys_result) {
	// Never held as a Go pointer, since a handle is a small number.
	result = C.synapsys_worker_event_handle(worker, (*unsafe.Pointer)(unsafe.Pointer(&handle)))
	return handle, result
}

// whenReady calls drain now and each time the handle is signalled, until that returns true.
func whenReady(handle pollable, drain func() bool) error {
	for !drain() {
		if _, err := syscall.WaitForSingleObject(handle, syscall.INFINITE); err != nil {
			return err
		}
	}
	return nil
}
