package prompt_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spindle/spindle/internal/captest"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	"github.com/spindle/spindle/services/sampler/internal/prompt"
	"github.com/spindle/spindle/services/sampler/internal/responses"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

func put(t *testing.T, cache *prompt.Cache, thread string, size int) {
	t.Helper()
	p, err := prompt.New(responses.Format{}, &samplerv1.Setup{Model: &samplerv1.Model{Instructions: strings.Repeat("x", size)}}, &wire.Body{})
	if err != nil {
		t.Fatal(err)
	}
	cache.Put(prompt.Key{Thread: thread}, nil, p)
}

// takeAll returns the names of the threads that were cached.
func takeAll(cache *prompt.Cache) (found string) {
	for _, thread := range []string{"a", "b", "c"} {
		if _, ok := cache.Take(prompt.Key{Thread: thread}, nil); ok {
			found += thread
		}
	}
	return found
}

func TestTheCacheIsBoundedInBytes(t *testing.T) {
	captest.Cap(t)
	cache := prompt.NewCache(270_000)
	for _, thread := range []string{"a", "b", "a", "a", "c"} {
		put(t, cache, thread, 100_000)
	}
	if got := takeAll(cache); got != "ac" {
		t.Errorf("kept %q", got)
	}
	put(t, cache, "a", 300_000)
	put(t, cache, "b", 100_000)
	if got := takeAll(cache); got != "b" {
		t.Errorf("kept %q", got)
	}
}

func TestIdlePromptsExpire(t *testing.T) {
	captest.Cap(t)
	synctest.Test(t, func(t *testing.T) {
		cache := prompt.NewCache(prompt.CacheBytes)
		go cache.ExpireUntil(t.Context())
		for _, thread := range []string{"a", "b"} {
			put(t, cache, thread, 100_000)
			time.Sleep(prompt.MaxIdle * 3 / 4)
		}
		put(t, cache, "c", 1)
		time.Sleep(2 * prompt.SmallIdle)
		if got := takeAll(cache); got != "b" {
			t.Errorf("kept %q", got)
		}
	})
}
