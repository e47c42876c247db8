package storagecache_test

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"sort"
	"strings"
	"testing"
	"time"

	sc "storagecache"
)

func TestEntriesOutliveTheirHandle(t *testing.T) {
	path := filepath.Join(t.TempDir(), "test.cache")
	entries := map[string]string{"": "no key", "empty": "", "\x00\xff": "\xff\x00", "large": strings.Repeat("x", 1<<20)}
	writer := openAt(t, path, &sc.Options{FileMode: 0o640, SyncEveryWrite: true})
	for key, value := range entries {
		succeeds(t, writer.Set(key, []byte(value), time.Hour))
	}
	succeeds(t, writer.Sync())
	succeeds(t, writer.Close())

	reader := openAt(t, path, &sc.Options{MustExist: true})
	for key, value := range entries {
		equal(t, all(reader.Get(key)), hit(value))
		equal(t, all(reader.Delete(key)), yes)
		equal(t, all(reader.Delete(key)), no)
		equal(t, all(reader.Get(key)), miss)
	}
	file, err := os.Stat(path)
	succeeds(t, err)
	equal(t, file.Mode(), os.FileMode(0o640))
}

func TestTTLsRoundUp(t *testing.T) {
	cache, clock := openWithClock(t, sc.Options{DefaultTTL: time.Microsecond})
	for ttl, want := range map[time.Duration]time.Duration{
		1:                    time.Millisecond,
		time.Millisecond:     time.Millisecond,
		time.Millisecond + 1: 2 * time.Millisecond,
		sc.DefaultTTL:        time.Millisecond,
		sc.NoExpiry:          sc.NoExpiry,
		math.MaxInt64:        math.MaxInt64,
	} {
		succeeds(t, cache.Set("key", nil, ttl))
		info, _, err := cache.Info("key")
		equal(t, all(info.Remaining, err), all(want, nil))
	}
	for _, ttl := range []time.Duration{-1, -time.Hour, time.Until(time.Time{})} {
		fails(t, cache.Set("key", nil, ttl), sc.ErrInvalidTTL)
	}
	succeeds(t, cache.Set("key", nil, 1))
	clock.advance(time.Millisecond)
	equal(t, all(cache.Get("key")), miss) // expired
	equal(t, all(cache.Get("key")), miss) // gone
}

func TestGetInto(t *testing.T) {
	cache, buffer := open(t, nil), make([]byte, 8)
	succeeds(t, cache.Set("key", []byte("value"), time.Hour))
	equal(t, all(cache.GetInto("key", buffer)), all(5, true, nil))
	equal(t, string(buffer[:5]), "value")
	equal(t, all(cache.GetInto("absent", buffer)), all(0, false, nil))
	needed, found, err := cache.GetInto("key", nil)
	fails(t, err, sc.ErrBufferTooSmall)
	equal(t, all(needed, found), all(5, false))
}

func TestAtomicOperations(t *testing.T) {
	cache, _ := openWithClock(t, sc.Options{JSON: true})
	equal(t, all(cache.Replace("key", []byte("1"), time.Hour)), no)
	equal(t, all(cache.Touch("key", time.Hour)), no)
	equal(t, all(cache.Add("key", []byte("2"), time.Hour)), yes)
	equal(t, all(cache.Add("key", []byte("3"), time.Hour)), no)
	equal(t, all(cache.Replace("key", []byte("40"), time.Hour)), yes)
	equal(t, all(cache.Incr("key", 2, time.Hour)), all(int64(42), nil))
	equal(t, all(cache.Touch("key", time.Minute)), yes)
	info := sc.Info{CreatedAt: start, ExpiresAt: start.Add(time.Minute), Remaining: time.Minute, Size: 2, JSON: true}
	equal(t, all(cache.Info("key")), all(info, true, nil))
	equal(t, all(cache.Has("key")), yes)
	equal(t, all(cache.Take("key")), hit("42"))
	equal(t, all(cache.Has("key")), no)
	equal(t, all(cache.Info("key")), all(sc.Info{}, false, nil))
}

func keysOf(t *testing.T, cache *sc.Cache, prefix string) (keys []string) {
	t.Helper()
	succeeds(t, cache.Keys(prefix, func(key string) bool {
		keys = append(keys, key)
		return true
	}))
	sort.Strings(keys)
	return keys
}

func TestNamespacesAndKeys(t *testing.T) {
	users := open(t, &sc.Options{Namespace: "users"})
	posts, err := users.Namespace("posts")
	succeeds(t, err)
	defer posts.Close()
	succeeds(t, users.SetMany([]sc.Item{{Key: ""}, {Key: "a1"}, {Key: "a2"}, {Key: "b"}}))
	succeeds(t, posts.Set("a3", nil, sc.NoExpiry))
	equal(t, keysOf(t, users, ""), []string{"", "a1", "a2", "b"})
	equal(t, keysOf(t, users, "a"), []string{"a1", "a2"})
	visits := 0
	succeeds(t, users.Keys("", func(string) bool { visits++; return false }))
	equal(t, visits, 1)

	succeeds(t, users.Close())
	succeeds(t, posts.ClearNamespace("users"))
	equal(t, keysOf(t, posts, ""), []string{"a3"})
	succeeds(t, posts.Clear())
	equal(t, keysOf(t, posts, ""), []string(nil))
}

func TestBatches(t *testing.T) {
	cache := open(t, nil)
	err := cache.SetMany([]sc.Item{{Key: "empty"}, {Key: "bad", TTL: -1}, {Key: "a", Value: []byte("1")}, {Value: []byte("22")}})
	fails(t, err, sc.ErrInvalidTTL)
	equal(t, err.(*sc.BatchError).Failed, map[int]sc.Code{1: sc.ErrInvalidTTL})

	values, err := cache.GetMany([]string{"empty", "bad", "a", strings.Repeat("k", 1<<16), ""})
	equal(t, err.(*sc.BatchError).Failed, map[int]sc.Code{3: sc.ErrTooLarge})
	_ = append(values[2], "must not reach its neighbour"[0])
	equal(t, values, [][]byte{{}, nil, []byte("1"), nil, []byte("22")})
	equal(t, all(cache.GetMany([]string{"empty"})), all([][]byte{{}}, nil))
	equal(t, all(cache.DeleteMany([]string{"a", "bad"})), all([]bool{true, false}, nil))
	equal(t, all(cache.GetMany(nil)), all([][]byte(nil), nil))
}

func TestRawAndTypedEntries(t *testing.T) {
	cache, clock := openWithClock(t, sc.Options{})
	raw, typed := cache.RawEntries(), cache.TypedEntries()
	succeeds(t, raw.Set("key", []byte("raw")))
	succeeds(t, typed.SetBytes("key", []byte("typed"), 1))
	succeeds(t, typed.SetString("string", "é", 1))
	succeeds(t, typed.SetInt64("int", math.MinInt64, 1))
	succeeds(t, typed.SetFloat64("float", -1.5, 1))
	succeeds(t, typed.SetOptionalBytes("none", nil, 1))
	succeeds(t, typed.SetOptionalBytes("some", []byte{}, 1))
	fails(t, typed.SetString("string", "\xff", 1), sc.ErrInvalidData)

	equal(t, all(cache.Get("key")), miss)
	equal(t, all(typed.GetBytes("key")), hit("typed"))
	equal(t, all(typed.GetString("string")), all("é", true, nil))
	equal(t, all(typed.GetInt64("int")), all(int64(math.MinInt64), true, nil))
	equal(t, all(typed.GetFloat64("float")), all(-1.5, true, nil))
	equal(t, all(typed.GetOptionalBytes("none")), all([]byte(nil), true, nil))
	equal(t, all(typed.GetOptionalBytes("some")), hit(""))
	equal(t, all(typed.Delete("some")), yes)
	clock.advance(time.Second)
	equal(t, all(typed.GetInt64("int")), all(int64(0), false, nil))
	equal(t, all(raw.Get("key")), hit("raw"))
	equal(t, all(raw.Delete("key")), yes)
}

func TestStatsAndMaintenance(t *testing.T) {
	cache, clock := openWithClock(t, sc.Options{MaxBytes: 4 << 20})
	succeeds(t, cache.SetMany([]sc.Item{{Key: "stays"}, {Key: "goes", TTL: time.Second}}))
	clock.advance(time.Second)
	succeeds(t, errorOf(cache.GetMany([]string{"stays", "stays", "stays", "goes", "absent"})))
	succeeds(t, cache.Compact())
	equal(t, all(cache.Verify()), all(sc.VerifyReport{Entries: 1}, nil))
	stats, err := cache.Stats()
	succeeds(t, err)
	equal(t, []uint64{stats.Hits, stats.Misses, stats.Expirations, stats.Entries, stats.MaxBytes}, []uint64{3, 2, 1, 1, 4 << 20})
}

func TestAFullStoreRefusesWithoutEviction(t *testing.T) {
	cache := open(t, &sc.Options{MaxBytes: 1 << 20, Eviction: sc.EvictionOff})
	var err error
	for i := 0; i < 1000 && err == nil; i++ {
		err = cache.Set(fmt.Sprint(i), make([]byte, 4096), sc.NoExpiry)
	}
	fails(t, err, sc.ErrFull)
}

func TestRedis(t *testing.T) {
	url := os.Getenv("SC_TEST_REDIS")
	if url == "" {
		t.Skip("scripts/test-go starts a Redis for this")
	}
	cache := openAt(t, url, &sc.Options{Namespace: "ns", KeyPrefix: "go:", Base64: true})
	succeeds(t, cache.SetMany([]sc.Item{{Key: "a", Value: []byte("one")}, {Key: "b", Value: []byte("two")}}))
	equal(t, all(cache.GetMany([]string{"a", "c", "b"})), all([][]byte{[]byte("one"), nil, []byte("two")}, nil))
	equal(t, all(cache.Info("a")), all(sc.Info{Size: 3}, true, nil))
	equal(t, all(openAt(t, url, nil).Get("go:ns:a")), hit("b25l"))
	fails(t, errorOf(cache.RawEntries().Get("a")), sc.ErrUnsupported)
}

func TestBadArguments(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent")
	fails(t, errorOf(sc.Open("", nil)), sc.ErrInvalidArgument)
	fails(t, errorOf(sc.Open(absent+"\x00more", nil)), sc.ErrInvalidArgument)
	fails(t, errorOf(sc.Open(absent, &sc.Options{Namespace: "a\x00b"})), sc.ErrInvalidArgument)
	fails(t, errorOf(sc.Open(absent, &sc.Options{Timeout: -1})), sc.ErrInvalidArgument)
	fails(t, errorOf(sc.Open(absent, &sc.Options{MustExist: true})), sc.ErrIO)
	fails(t, errorOf(sc.OpenStorage(nil, nil)), sc.ErrInvalidArgument)
	cache := openAt(t, "memory:", nil)
	fails(t, errorOf(cache.Namespace("a\x00b")), sc.ErrInvalidArgument)
	fails(t, cache.ClearNamespace("a\x00b"), sc.ErrInvalidArgument)
	equal(t, sc.ErrEntryCorrupt.Error(), "ENTRY_CORRUPT")
}

func TestEachGoroutineGetsItsOwnMessage(t *testing.T) {
	cache := open(t, &sc.Options{JSON: true})
	inParallel(16, func(index int) {
		key := fmt.Sprintf("key-%02d", index)
		for i := 0; i < 500; i++ {
			var failure *sc.Error
			err := cache.Set(key, []byte("{"), sc.NoExpiry)
			if !errors.As(err, &failure) || failure.Code != sc.ErrInvalidData || !strings.Contains(failure.Message, key) {
				t.Errorf("%s got %v", key, err)
				return
			}
			runtime.Gosched()
		}
	})
}
