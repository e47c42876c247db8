package storagecache

// #include "shim.h"
import "C"

import (
	"context"
	"fmt"
	"runtime/cgo"
	"time"
)

// WrapOptions say how [Cache.WrapWith] stores and waits. Zero in a field means its default.
type WrapOptions struct {
	// TTL is how long a loaded value is fresh.
	TTL time.Duration
	// Stale is how much longer it is served while one caller refreshes it. That caller gets the
	// stale value too if its loader fails.
	Stale time.Duration
	// Lease is how long a loader may run before another caller may take over. Zero: 30 seconds.
	Lease time.Duration
	// Wait bounds the wait for another caller's loader, as the context does.
	Wait time.Duration
	// Force runs the loader even if the entry is fresh.
	Force bool
}

// Wrap returns the key's value, or computes it with load and stores it for ttl.
//
// Of all goroutines and processes that miss at once, one loads and the rest wait for its result or
// until ctx ends. load runs on the calling goroutine and may use the cache. Its error is returned
// as it is, and not cached.
func (c *Cache) Wrap(ctx context.Context, key string, ttl time.Duration,
	load func(context.Context) ([]byte, error)) ([]byte, error) {
	return c.WrapWith(ctx, key, WrapOptions{TTL: ttl}, load)
}

// WrapWith is [Cache.Wrap] with options.
func (c *Cache) WrapWith(ctx context.Context, key string, options WrapOptions,
	load func(context.Context) ([]byte, error)) ([]byte, error) {
	settings, err := options.toC()
	if err != nil {
		return nil, err
	}
	if ctx.Err() != nil {
		return nil, cancelled(ctx, key)
	}
	pass, open := c.enter()
	if !open {
		return nil, ErrClosed
	}
	state := &loading{ctx: ctx, load: load}
	loader := cgo.NewHandle(state)
	got := C.scgo_wrap(pass.gate.handle, stringData(key), C.size_t(len(key)), millis(options.TTL),
		settings, C.uintptr_t(loader), pass.spent())
	loader.Delete()
	value, err := collect(pass, &got), check(&got.result)
	switch {
	case err != nil && state.err != nil:
		return nil, state.err
	case got.result.status == C.SC_CANCELLED:
		return nil, cancelled(ctx, key)
	}
	return value, err
}

func cancelled(ctx context.Context, key string) error {
	return &Error{ErrCancelled, fmt.Sprintf("wrap %.64q: %v", key, ctx.Err()), ctx.Err()}
}

func (o WrapOptions) toC() (options C.sc_wrap_options, err error) {
	options = C.sc_wrap_options{size: C.sizeof_sc_wrap_options, force: flag(o.Force)}
	if options.stale_ms, err = span("Stale", o.Stale); err != nil {
		return options, err
	}
	if options.lease_ms, err = span("Lease", o.Lease); err != nil {
		return options, err
	}
	options.wait_ms, err = span("Wait", o.Wait)
	return options, err
}

// loading is what the callbacks of one Wrap share with it.
type loading struct {
	ctx  context.Context
	load func(context.Context) ([]byte, error)
	err  error
}

func (l *loading) run(reply *C.sc_reply) C.sc_status {
	var value []byte
	if value, l.err = l.load(l.ctx); l.err != nil {
		return C.SC_COMMAND_FAILED
	}
	return replyValue(reply, value)
}
