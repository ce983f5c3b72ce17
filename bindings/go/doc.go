// Package synapsys lets the operators of a Synapsys Core start and stop this program's functions.
//
// It wraps libsynapsys through cgo, and finds it with pkg-config. Build with the tag synapsys_static
// to link that library statically.
//
// Each run of a process is a goroutine, and a stop cancels its context. Returning nil, or after a
// stop an error that the stop caused, leaves the process idle. Any other error, a panic or
// [runtime.Goexit] leaves it failed, and the reason reaches Core.
package synapsys
