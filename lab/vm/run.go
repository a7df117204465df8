package vm

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/ibboot/ibboot/lab/fixture"
)

// T and Files are the fixtures' own.
type (
	T     = fixture.T
	Files = fixture.Files
)

// Run runs a scenario outside "go test", and reports whether it passed.
func Run(scenario func(T)) bool {
	t := new(standalone)
	t.attempt(func() { scenario(t) })
	for _, cleanup := range slices.Backward(t.cleanups) {
		t.attempt(cleanup)
	}
	return !t.Failed()
}

type standalone struct {
	failed   atomic.Bool
	cleanups []func()
}

// attempt gives do a goroutine that Fatalf can end.
func (t *standalone) attempt(do func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		do()
	}()
	<-done
}

func (t *standalone) Helper()          {}
func (t *standalone) Failed() bool     { return t.failed.Load() }
func (t *standalone) Cleanup(f func()) { t.cleanups = append(t.cleanups, f) }

func (t *standalone) Logf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", args...)
}

func (t *standalone) Errorf(format string, args ...any) {
	t.failed.Store(true)
	t.Logf(format, args...)
}

func (t *standalone) Fatalf(format string, args ...any) {
	t.Errorf(format, args...)
	runtime.Goexit()
}

func (t *standalone) TempDir() string {
	dir, err := os.MkdirTemp("", "ibboot-lab")
	fixture.Check(t, err)
	t.Cleanup(func() { fixture.Check(t, os.RemoveAll(dir)) })
	return dir
}

// Prepare builds what scenarios would otherwise build when they first need it.
func Prepare(t T) {
	t.Helper()
	fixture.Must(t, target)
	fixture.Must(t, adapter)
	fixture.Must(t, kvmWorks)
	systemImage(t)
}
