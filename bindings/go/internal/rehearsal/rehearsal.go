// Package rehearsal lets synapsystest reach what the main package does not export.
package rehearsal

import "time"

// A Run belongs to no Core.
type Run struct {
	Stop          func()
	Ended         <-chan struct{}
	WaitForOutput func(text string, timeout time.Duration) bool
	Transcript    func() ([]byte, error) // The library's JSON.
	Err           func() error           // What the body returned, once it has.
}

// Begin takes a *synapsys.Worker, which may be nil, and a synapsys.Process.
var Begin func(worker, process any) (Run, error)
