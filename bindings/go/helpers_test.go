package storagecache_test

import (
	"errors"
	"path/filepath"
	"reflect"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	sc "storagecache"
)

func openAt(t testing.TB, location string, options *sc.Options) *sc.Cache {
	t.Helper()
	cache, err := sc.Open(location, options)
	succeeds(t, err)
	t.Cleanup(func() { cache.Close() })
	return cache
}

func open(t testing.TB, options *sc.Options) *sc.Cache {
	t.Helper()
	return openAt(t, filepath.Join(t.TempDir(), "test.cache"), options)
}

var start = time.UnixMilli(1_800_000_000_000)

type clock struct{ elapsed atomic.Int64 }

func (c *clock) now() time.Time             { return start.Add(time.Duration(c.elapsed.Load())) }
func (c *clock) advance(step time.Duration) { c.elapsed.Add(int64(step)) }

func openWithClock(t testing.TB, options sc.Options) (*sc.Cache, *clock) {
	t.Helper()
	clock := &clock{}
	options.Clock = clock.now
	return open(t, &options), clock
}

// all gathers a call's results, so that one comparison covers them.
func all(results ...any) []any { return results }

func hit(value string) []any { return all([]byte(value), true, nil) }

var (
	miss = all([]byte(nil), false, nil)
	yes  = all(true, nil)
	no   = all(false, nil)
)

func equal(t testing.TB, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func succeeds(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errorOf(results ...any) error {
	err, _ := results[len(results)-1].(error)
	return err
}

func fails(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got error %v, want %v", err, want)
	}
}

func panics(t testing.TB, want any, call func()) {
	t.Helper()
	defer func() {
		t.Helper()
		caught, _ := recover().(*sc.CallbackPanic)
		if caught == nil || caught.Value != want {
			t.Errorf("got panic %v, want %v", caught, want)
		}
	}()
	call()
}

func inParallel(count int, work func(index int)) {
	var group sync.WaitGroup
	for index := 0; index < count; index++ {
		group.Add(1)
		go func(index int) {
			defer group.Done()
			work(index)
		}(index)
	}
	group.Wait()
}
