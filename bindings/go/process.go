//go:build cgo

package synapsys

import (
	"context"
	"strings"
)

// A Process is a function that Core can start and stop. Give it to [Worker.Register].
type Process struct {
	name      string
	kind      int32
	body      func(context.Context) error
	onStop    func() error
	afterStop func() error
}

// A ProcessOption changes a [Process].
type ProcessOption func(*Process)

// WithOnStop sets a hook that unblocks the body, such as a listener's Close. It runs on its own
// goroutine when a stop arrives, and the run ends only after it has returned. Its error or panic
// goes to the run's output and the logger, and fails nothing.
func WithOnStop[Hook func() | func() error](hook Hook) ProcessOption {
	return func(p *Process) { p.onStop = returningError(hook) }
}

// WithAfterStop sets a hook that runs after the body of a run that was asked to stop has returned,
// such as a file's Close. Its error or panic is treated as for [WithOnStop].
func WithAfterStop[Hook func() | func() error](hook Hook) ProcessOption {
	return func(p *Process) { p.afterStop = returningError(hook) }
}

func returningError[Hook func() | func() error](hook Hook) func() error {
	if plain, isPlain := any(hook).(func()); isPlain && plain != nil {
		return func() error { plain(); return nil }
	}
	returning, _ := any(hook).(func() error)
	return returning
}

// Endless is a process that runs until its [WithOnStop] hook makes it return.
func Endless(name string, body func() error, options ...ProcessOption) Process {
	return EndlessContext(name, ignoringContext(body), options...)
}

// Progressive is a process that finishes by itself.
func Progressive(name string, body func() error, options ...ProcessOption) Process {
	return ProgressiveContext(name, ignoringContext(body), options...)
}

// EndlessContext is a process that runs until a stop cancels its context.
func EndlessContext(name string, body func(context.Context) error, options ...ProcessOption) Process {
	return newProcess(name, kindEndless, body, options)
}

// ProgressiveContext is a process that finishes by itself, unless a stop cancels its context.
func ProgressiveContext(name string, body func(context.Context) error, options ...ProcessOption) Process {
	return newProcess(name, kindProgressive, body, options)
}

func newProcess(name string, kind int32, body func(context.Context) error, options []ProcessOption) Process {
	process := Process{name: strings.TrimSpace(name), kind: kind, body: body}
	for _, option := range options {
		if option != nil {
			option(&process)
		}
	}
	return process
}

func ignoringContext(body func() error) func(context.Context) error {
	if body == nil {
		return nil
	}
	return func(context.Context) error { return body() }
}
