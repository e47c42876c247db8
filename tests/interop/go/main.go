// The Go peer. ../README.md says what it does.
package main

import (
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"storagecache"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func text[T string | []byte](value T, found bool, err error) string {
	check(err)
	if !found {
		return "-"
	}
	return string(value)
}

func main() {
	cache, err := storagecache.Open(os.Args[1], &storagecache.Options{Namespace: "interop"})
	check(err)
	defer cache.Close()
	check(cache.Set("go\x00\xff", []byte("\x00\xffgo"), time.Hour))
	check(cache.RawEntries().Set("go", []byte("raw-go")))
	check(cache.TypedEntries().SetString("go", "é-go", 3600))
	_, err = cache.Incr("peers", 1, storagecache.NoExpiry)
	check(err)
	fmt.Println("ready")
	_, err = io.Copy(io.Discard, os.Stdin)
	check(err)

	for _, writer := range os.Args[2:] {
		key := writer + "\x00\xff"
		info, _, err := cache.Info(key)
		check(err)
		fmt.Printf("%s %x %d %s %s\n", writer, text(cache.Get(key)),
			info.ExpiresAt.Sub(info.CreatedAt).Milliseconds(),
			text(cache.RawEntries().Get(writer)), text(cache.TypedEntries().GetString(writer)))
	}
}
