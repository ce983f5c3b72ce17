//go:build unix

package synapsys_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"libsynapsys.invalid/synapsys"
)

func TestTheCauseIsTheHostWhenASiblingHasReplacedTheLock(t *testing.T) {
	_, _, ctx := runningContext(t)
	locks, err := filepath.Glob(filepath.Join(os.Getenv("XDG_STATE_HOME"), "*", "*.lock"))
	must(t, err)
	equal(t, len(locks), 1)
	replacement, err := os.Create(locks[0] + ".new")
	must(t, err)
	defer replacement.Close()
	must(t, syscall.Flock(int(replacement.Fd()), syscall.LOCK_EX))
	must(t, os.Rename(replacement.Name(), locks[0]))
	until(t, "the run is stopped", func() bool { return ctx.Err() != nil })
	wasStoppedBy(t, ctx, synapsys.ErrStoppedByHost)
}
