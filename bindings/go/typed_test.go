package storagecache_test

import (
	"context"
	"fmt"
	"log"
	"math"
	"strconv"
	"testing"
	"time"

	sc "storagecache"
)

type user struct {
	Name string `json:"name"`
}

func ExampleTyped() {
	cache, err := sc.Open("memory:", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer cache.Close()

	users := sc.NewTyped[user](cache)
	for i := 0; i < 2; i++ {
		fmt.Println(users.Wrap(context.Background(), "1", time.Hour, func(context.Context) (user, error) {
			fmt.Println("loading")
			return user{"root"}, nil
		}))
	}
	// Output:
	// loading
	// {root} <nil>
	// {root} <nil>
}

func TestTypedStoresJSON(t *testing.T) {
	cache := open(t, nil)
	users := sc.NewTyped[user](cache)
	equal(t, all(users.Get("1")), all(user{}, false, nil))
	equal(t, all(users.Add("1", user{"a"}, time.Hour)), yes)
	equal(t, all(users.Replace("1", user{"b"}, time.Hour)), yes)
	equal(t, all(cache.Get("1")), hit(`{"name":"b"}`))
	numbers := sc.NewTyped[float64](cache)
	fails(t, errorOf(numbers.Get("1")), sc.ErrInvalidData)
	fails(t, numbers.Set("1", math.NaN(), time.Hour), sc.ErrInvalidData)
	equal(t, all(users.Take("1")), all(user{"b"}, true, nil))
}

type hexCodec struct{}

func (hexCodec) Encode(value int64) ([]byte, error) { return strconv.AppendInt(nil, value, 16), nil }
func (hexCodec) Decode(data []byte) (int64, error)  { return strconv.ParseInt(string(data), 16, 64) }

func TestTypedTakesACodec(t *testing.T) {
	cache := open(t, nil)
	numbers := sc.NewTypedWith[int64](cache, hexCodec{})
	succeeds(t, numbers.Set("key", 255, time.Hour))
	equal(t, all(cache.Get("key")), hit("ff"))
	equal(t, all(numbers.Get("key")), all(int64(255), true, nil))
	succeeds(t, cache.Set("key", []byte("zz"), time.Hour))
	fails(t, errorOf(numbers.Get("key")), strconv.ErrSyntax)
}
