// Package rehearsal lets synapsystest reach what the main package does not export.
package rehearsal

// A Run belongs to no Core.
type Run struct {
	Stop       func()
	Ended      <-chan struct{}
	Transcript func() []byte // The library's JSON.
	Err        func() error  // What the body returned, once it has.
}

// Begin takes a *synapsys.Worker, which may be nil, and a synapsys.Process.
var Begin func(worker, process any) Run
