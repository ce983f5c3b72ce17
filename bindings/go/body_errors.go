//go:build cgo

package synapsys

// This file tells the errors that a stop causes in a body from real failures.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

// isOnly differs from errors.Is in that a real error joined to a harmless one still counts.
func isOnly(err error, isHarmless func(error) bool) (is bool) {
	defer func() { _ = recover() }() // The methods of a nil pointer.
	for inner := err; inner != nil; inner = errors.Unwrap(inner) {
		if joined, isJoined := inner.(interface{ Unwrap() []error }); isJoined {
			return !slices.ContainsFunc(joined.Unwrap(), func(err error) bool { return !isOnly(err, isHarmless) })
		}
	}
	return isHarmless(err)
}

func isCancellation(err error) bool {
	return errors.Is(err, context.Canceled)
}

// These go by their text, since importing net/http and os/exec would put them in every program.
var wordsOfAStop = []string{
	"use of closed network connection", "http: Server closed", "grpc: the server has been stopped",
	"signal: killed", "signal: terminated", "signal: interrupt",
	"exit status 130", "exit status 137", "exit status 143",
}

// comesOfAStop knows what a body gets when its hook or its context closes or kills something.
func comesOfAStop(err error) bool {
	known := []error{context.Canceled, os.ErrClosed, os.ErrDeadlineExceeded, io.ErrClosedPipe}
	return slices.ContainsFunc(known, func(it error) bool { return errors.Is(err, it) }) ||
		slices.ContainsFunc(wordsOfAStop, func(it string) bool { return strings.HasSuffix(err.Error(), it) })
}

// describe is never empty, and survives an Error method that panics.
func describe(err error) string {
	if text := fmt.Sprint(err); text != "" {
		return text
	}
	return fmt.Sprintf("an error of type %T", err)
}
