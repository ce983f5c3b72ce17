// Package synapsys lets the operators of a Synapsys Core start and stop this program's functions.
//
// It wraps libsynapsys through cgo, and finds it with pkg-config. Build with the tag synapsys_static
// to link that library statically. Go caches the flags from pkg-config, so run "go clean -cache" if
// the library moves.
//
// # How a run ends
//
// Each run of a process is a goroutine, and a stop cancels its context. The body begins once Core
// has heard of the start, or with [WithStateDir] once that is on disk, so its context may be
// cancelled already.
//
// Returning nil leaves the process idle. After a stop, so does the context's error or its cause,
// wrapped or not. So does an error that the stop caused, which also goes to the run's output: a
// closed connection, file or server, a deadline, or a killed command. Any other error, a panic or
// [runtime.Goexit] leaves it failed, and the reason reaches Core, with \0 for any NUL.
//
// A progressive body that learned of a shutdown was cut short, and is failed however it ends. It
// has learned of it if it returns an error, got one from its context's Err or [context.Cause], or
// had its [WithOnStop] hook called. So it has if it ever called its context's Done, as a derived
// context, a query or a request does. For work that is to finish whatever happens, pass on
// [context.WithoutCancel].
//
// # Threads
//
// C never calls Go, and runs wait for Core, for a stop and for each other in Go, where that holds no
// OS thread. A goroutine waits inside C only in these cases:
//
//   - A start waits for its record to reach the disk, unless the state folder is "off". A worker
//     lets 32 do that at once, and runs that have begun never wait for them.
//   - One goroutine waits for the worker's events on Windows, and anywhere during the stop of a
//     worker that was never started.
//   - A test waits for output with synapsystest.
package synapsys
