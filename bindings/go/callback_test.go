package storagecache_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	sc "storagecache"
)

type mapStorage struct {
	lock  sync.Mutex
	blobs map[string][]byte
	// fault runs before each Get.
	fault func() error
}

func newMapStorage() *mapStorage {
	return &mapStorage{blobs: map[string][]byte{}, fault: func() error { return nil }}
}

func (s *mapStorage) Get(key string) ([]byte, bool, error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	blob, found := s.blobs[key]
	return blob, found, s.fault()
}

func (s *mapStorage) Set(key string, blob []byte) error {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.blobs[key] = blob
	return nil
}

func (s *mapStorage) Delete(key string) error {
	s.lock.Lock()
	defer s.lock.Unlock()
	delete(s.blobs, key)
	return nil
}

func (s *mapStorage) List(prefix string) (keys []string, err error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	for key := range s.blobs {
		if strings.HasPrefix(key, prefix) {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

func TestHostStorage(t *testing.T) {
	storage := newMapStorage()
	cache, err := sc.OpenStorage(storage, &sc.Options{Namespace: "ns"})
	succeeds(t, err)
	defer cache.Close()
	succeeds(t, cache.Set("key", []byte("value"), time.Hour))
	equal(t, string(storage.blobs["ns:key"][32:]), "value")
	equal(t, all(cache.Get("key")), hit("value"))
	equal(t, all(cache.Get("absent")), miss)
	equal(t, keysOf(t, cache, ""), []string{"key"})
	fails(t, errorOf(cache.Take("key")), sc.ErrUnsupported)
	succeeds(t, cache.Clear())
	equal(t, len(storage.blobs), 0)

	broken := errors.New("broken")
	storage.fault = func() error { return broken }
	fails(t, errorOf(cache.Get("key")), broken)
	fails(t, errorOf(cache.GetMany([]string{"a", "b"})), sc.ErrCommandFailed)
	storage.fault = func() error { return fmt.Errorf("dial: %w", sc.ErrUnavailable) }
	equal(t, errorOf(cache.Get("key")).(*sc.Error).Code, sc.ErrUnavailable)
	storage.fault = func() error { panic("storage") }
	panics(t, "storage", func() { cache.Get("key") })
}

func TestEventsMayCallBackIn(t *testing.T) {
	var cache *sc.Cache
	var events []string
	cache, clock := openWithClock(t, sc.Options{Namespace: "ns", OnEvent: func(event sc.Event) {
		live, _ := cache.Has(event.Key)
		events = append(events, fmt.Sprint(event, live))
	}})
	cache.Set("a", nil, time.Second)
	cache.Get("a")
	clock.advance(time.Second)
	cache.Get("a")
	cache.Set("b", nil, time.Second)
	cache.Delete("b")
	cache.Clear()
	equal(t, events, []string{
		"{set ns a} true", "{hit ns a} true", "{expire ns a} false", "{miss ns a} false",
		"{set ns b} true", "{delete ns b} false", "{clear ns } false",
	})
}

func TestPanicsReachTheCallerAndLeaveTheCacheWorking(t *testing.T) {
	breaking := ""
	breakIf := func(callback string) {
		if breaking == callback {
			panic(callback)
		}
	}
	cache := open(t, &sc.Options{
		Clock:   func() time.Time { breakIf("clock"); return time.Now() },
		OnEvent: func(sc.Event) { breakIf("event") },
	})
	for _, breaking = range []string{"clock", "event"} {
		panics(t, breaking, func() { cache.Set("key", []byte("value"), time.Hour) })
	}
	panics(t, "event", func() { cache.Keys("", func(key string) bool { cache.Get(key); return true }) })
	breaking = ""
	panics(t, "visit", func() { cache.Keys("", func(string) bool { panic("visit") }) })
	panics(t, "load", func() {
		cache.Wrap(context.Background(), "new", time.Hour, func(context.Context) ([]byte, error) { panic("load") })
	})
	equal(t, all(cache.Get("key")), hit("value"))
	// The lease is free, or this would time out.
	equal(t, all(cache.WrapWith(context.Background(), "new", sc.WrapOptions{Wait: 1}, loads("1"))), all([]byte("1"), nil))
}
