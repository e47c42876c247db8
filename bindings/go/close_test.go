package storagecache_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	sc "storagecache"
)

func TestCloseBesideCallsInFlight(t *testing.T) {
	for round := 0; round < 30; round++ {
		cache := openAt(t, "memory:", nil)
		inParallel(16, func(index int) {
			key := fmt.Sprint(index)
			value := strings.Repeat(key, 1<<index)
			for i := 0; i < 200; i++ {
				if index < 2 && i == round {
					cache.Close()
				}
				cache.Set(key, []byte(value), time.Hour)
				if got, _, err := cache.Get(key); err != sc.ErrClosed && string(got) != value {
					t.Errorf("%s read %.20q, %v", key, got, err)
				}
				runtime.Gosched()
			}
		})
	}
}

func TestAClosedHandleRefusesCalls(t *testing.T) {
	cache := open(t, nil)
	value, err := cache.Wrap(context.Background(), "key", time.Hour, func(context.Context) ([]byte, error) {
		return []byte("in flight"), cache.Close()
	})
	equal(t, all(string(value), err), all("in flight", nil))
	for _, err := range []error{
		errorOf(cache.Get("key")),
		errorOf(cache.GetInto("key", nil)),
		errorOf(cache.GetMany([]string{"key"})),
		errorOf(cache.DeleteMany([]string{"key"})),
		errorOf(cache.Namespace("other")),
		errorOf(cache.Wrap(context.Background(), "key", time.Hour, nil)),
		cache.Set("key", nil, time.Hour),
		cache.SetMany([]sc.Item{{}}),
		cache.Sync(),
	} {
		fails(t, err, sc.ErrClosed)
	}
}

// The library holds the storage until its last handle is freed.
func TestHandlesAreFreed(t *testing.T) {
	for name, end := range map[string]func(*sc.Cache){
		"closed":           func(cache *sc.Cache) { cache.Close() },
		"closed in a call": func(cache *sc.Cache) { cache.Keys("", func(string) bool { return cache.Close() == nil }) },
		"forgotten":        func(*sc.Cache) {},
	} {
		freed := make(chan struct{})
		storage := newMapStorage()
		runtime.SetFinalizer(storage, func(*mapStorage) { close(freed) })
		cache, err := sc.OpenStorage(storage, nil)
		succeeds(t, err)
		succeeds(t, cache.Set("key", nil, time.Hour))
		end(cache)
		if name == "forgotten" {
			cache = nil
		}
		for deadline, waiting := time.After(time.Minute), true; waiting; {
			runtime.GC()
			select {
			case <-freed:
				waiting = false
			case <-deadline:
				t.Fatalf("a handle that was %s was never freed", name)
			case <-time.After(time.Millisecond):
			}
		}
		runtime.KeepAlive(cache)
	}
}
