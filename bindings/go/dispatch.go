//go:build cgo

package synapsys

import "context"

// dispatch acts on the library's events until a start has failed, or the shutdown is done.
func (w *Worker) dispatch() {
	w.dispatching.Lock()
	defer w.dispatching.Unlock()
	for !isClosed(w.stopped) {
		switch event := w.native.waitForEvent(); event.kind {
		case eventStart:
			w.takeStart(event.text)
		case eventBegin:
			if r := w.liveRun(event.text); r != nil {
				r.wakeToBegin()
			}
		case eventStop:
			if r := w.liveRun(event.text); r != nil {
				r.passOnStop()
			}
		case eventMessages:
			go w.logMessages()
		case eventStarted:
			if event.err != nil {
				w.started <- explained{event.err, event.text}
				return
			}
			w.started <- nil
		case eventFinished:
			w.finish(event.err)
		}
	}
}

func (w *Worker) takeStart(name string) {
	// The lock keeps Remove from coming between the reservation and the look-up of its process.
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if native := w.native.reserve(name); native != nil {
		w.runs[name] = newRun(w, w.processes[name], native)
		go w.runs[name].execute(native.free)
	}
}

func (w *Worker) finish(outcome error) {
	w.native.closeEventFile()
	// No more events come, so a run would wait for its own in vain.
	for _, r := range w.liveRuns() {
		r.wakeToBegin()
	}
	w.outcome = outcome
	close(w.stopped)
	go func() {
		w.logMessages()
		close(w.logged)
	}()
}

// logMessages logs those given, and then those that wait in the library. It needs a goroutine of
// its own, so that a slow logger delays no command.
func (w *Worker) logMessages(given ...message) {
	w.logging.Lock()
	defer w.logging.Unlock()
	defer w.loggerGoroutines.addCurrent()()
	for _, next := range given {
		w.log().Log(context.Background(), next.level, next.text)
	}
	for next, ok := w.native.takeMessage(); ok; next, ok = w.native.takeMessage() {
		w.log().Log(context.Background(), next.level, next.text)
	}
}

// liveRun returns nil if the process's last run has ended.
func (w *Worker) liveRun(name string) *run {
	w.mutex.RLock()
	defer w.mutex.RUnlock()
	return w.runs[name]
}

func (w *Worker) liveRuns() (runs []*run) {
	w.mutex.RLock()
	defer w.mutex.RUnlock()
	for _, r := range w.runs {
		runs = append(runs, r)
	}
	return runs
}

func (w *Worker) forgetRun(r *run) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	// The next run of the process may have taken the entry already.
	if w.runs[r.process.name] == r {
		delete(w.runs, r.process.name)
	}
}
