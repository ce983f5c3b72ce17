//go:build cgo

package synapsys

import (
	"context"
	"log/slog"
	"runtime"
	"time"
)

// headStart lets a body start or stop before the message that says so.
const headStart = time.Millisecond

// dispatch takes events until a start has failed, or the shutdown is done.
func (w *Worker) dispatch() {
	w.dispatching.Lock()
	defer w.dispatching.Unlock()
	select {
	case <-w.stopped:
		return
	default:
	}
	drain := func() (isDone bool) {
		for event, ok := w.native.nextEvent(); ok; event, ok = w.native.nextEvent() {
			if w.handle(event) {
				return true
			}
		}
		return false
	}
	descriptor, err := w.native.eventDescriptor()
	if err != nil || whenReady(descriptor, drain) != nil {
		// Out of descriptors.
		for !drain() {
			time.Sleep(10 * time.Millisecond)
		}
	}
}

// handle returns whether the dispatcher's work is done.
func (w *Worker) handle(event event) bool {
	switch event.kind {
	case eventStart:
		w.takeStart(event.text)
		runtime.Gosched() // This thread is awake already, and another is not.
	case eventBegin:
		if r := w.liveRun(event.text); r != nil {
			r.wakeToBegin()
			runtime.Gosched()
		}
	case eventStop:
		if r := w.liveRun(event.text); r != nil {
			r.stop(nil)
			runtime.Gosched()
		}
	case eventMessages:
		time.AfterFunc(headStart, func() { w.deliver(nil) })
	case eventStarted:
		w.started <- event.err
		return event.err != nil
	case eventFinished:
		w.finish(event.err)
		return true
	}
	return false
}

func (w *Worker) finish(outcome error) {
	var last []message
	for next, ok := w.native.nextMessage(); ok; next, ok = w.native.nextMessage() {
		last = append(last, next)
	}
	w.native.free()
	w.wakeEveryRun()
	w.outcome = outcome
	close(w.stopped)
	go func() {
		w.deliver(last)
		close(w.delivered)
	}()
}

// wakeEveryRun is for the end of the events, after which a run would wait for its own in vain.
func (w *Worker) wakeEveryRun() {
	w.mutex.RLock()
	defer w.mutex.RUnlock()
	for _, r := range w.runs {
		r.wakeToBegin()
	}
}

// deliver is a goroutine of its own, so that a slow logger delays no command.
func (w *Worker) deliver(taken []message) {
	w.delivering.Lock()
	defer w.delivering.Unlock()
	for _, next := range taken {
		w.log().Log(context.Background(), next.level, next.text)
	}
	for next, ok := w.native.nextMessage(); ok; next, ok = w.native.nextMessage() {
		w.log().Log(context.Background(), next.level, next.text)
	}
}

// newRun makes the live run of a process. Pass it to forgetRun when it has ended.
func (w *Worker) newRun(process Process, native *nativeRun) *run {
	r := newRun(process, native, func(text string) {
		if w.native.logError(text) != nil {
			go w.deliver([]message{{slog.LevelError, prefix + text}})
		}
	})
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.runs[process.name] = r
	return r
}

func (w *Worker) takeStart(name string) {
	// The lock keeps Remove from coming between the reservation and the look-up of its process.
	w.mutex.RLock()
	native, process := w.native.reserve(name), w.processes[name]
	w.mutex.RUnlock()
	if native == nil {
		return
	}
	r := w.newRun(process, native)
	go r.execute(func() {
		native.free()
		w.forgetRun(r)
	})
}

func (w *Worker) forgetRun(r *run) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	// The next run of the process may have taken the entry already.
	if w.runs[r.process.name] == r {
		delete(w.runs, r.process.name)
	}
}

// liveRun returns nil if the process's last run has ended.
func (w *Worker) liveRun(name string) *run {
	w.mutex.RLock()
	defer w.mutex.RUnlock()
	return w.runs[name]
}
