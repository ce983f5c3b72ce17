//go:build cgo

package synapsys

import (
	"runtime"
	"strings"
	"sync"
)

// goroutineSet lets [Worker.Stop] know that it was called by something that it would wait for. A
// context cannot always tell it that, since hooks have none and a body may pass any.
type goroutineSet struct{ ids sync.Map }

func (s *goroutineSet) addCurrent() (remove func()) {
	id := goroutineID()
	s.ids.Store(id, nil)
	return func() { s.ids.Delete(id) }
}

func (s *goroutineSet) hasCurrent() bool {
	_, has := s.ids.Load(goroutineID())
	return has
}

// goroutineID reads the start of a stack trace, "goroutine 7 [running]:". Go has no other way to ask.
func goroutineID() string {
	trace := make([]byte, 64)
	return strings.Fields(string(trace[:runtime.Stack(trace, false)]))[1]
}
