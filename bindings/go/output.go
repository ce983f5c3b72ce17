//go:build cgo

package synapsys

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
)

type writerFunc func([]byte) error

func (write writerFunc) Write(bytes []byte) (int, error) {
	if err := write(bytes); err != nil {
		return 0, err
	}
	return len(bytes), nil
}

// RunWriter returns a writer to the run that a body's context belongs to, and to Core alone. It
// never waits for Core, and after the run it returns [ErrRunEnded]. Outside a run it is
// [os.Stdout] or [os.Stderr], so that a body can be called directly.
func RunWriter(ctx context.Context, stream Stream) io.Writer {
	if r := runOf(ctx); r != nil {
		return writerFunc(func(bytes []byte) error { return r.native.write(stream, bytes) })
	}
	if stream == Stderr {
		return os.Stderr
	}
	return os.Stdout
}

// Writer returns a writer to whichever run of the named process is under way, and to tee unless
// that is nil. Between runs only tee is written. It can be made before the process is registered.
func (w *Worker) Writer(name string, stream Stream, tee io.Writer) io.Writer {
	name = strings.TrimSpace(name)
	return writerFunc(func(bytes []byte) (err error) {
		if r := w.liveRun(name); r != nil {
			if err = r.native.write(stream, bytes); err == ErrRunEnded {
				err = nil
			}
		}
		if tee != nil {
			_, teeErr := tee.Write(bytes)
			err = errors.Join(err, teeErr)
		}
		return err
	})
}
