package egress

import (
	"fmt"
	"runtime"
	"sync"
	"weak"

	"github.com/spindle/spindle/internal/secret"
)

// masks lets all of an executor's requests share what masking needs, which can be many times the size of the
// values: a secret's spellings among all sandboxes, and a masker among those with the same secrets.
type masks struct {
	spellings commons[*secret.Secret, []string]
	// maskers are by the addresses of their secrets, which cannot be used again while the spellings are there.
	maskers commons[string, heldMasker]
}

// A heldMasker keeps its spellings in the commons.
type heldMasker struct {
	masker
	parts []*common[[]string]
}

func (m *masks) of(secrets secret.Set) *masker {
	var addresses []byte
	for _, s := range secrets {
		addresses = fmt.Appendf(addresses, "%p", s)
	}
	return &m.maskers.get(string(addresses), func() (made heldMasker) {
		var all []string
		for _, s := range secrets {
			part := m.spellings.get(s, func() []string {
				value, _ := s.Value() // One that is unreadable has not been sent.
				return spellings(value)
			})
			all, made.parts = append(all, part.value...), append(made.parts, part)
		}
		made.masker = *newMasker(all...)
		return made
	}).value.masker
}

// A commons has one value for each key, for as long as anything points into that value. Its zero value is empty.
type commons[K comparable, V any] struct {
	mu   sync.Mutex
	held map[K]weak.Pointer[common[V]]
}

type common[V any] struct {
	made  sync.Once
	value V
}

// get makes a value that is missing. Only those who want the same one wait for that.
func (c *commons[K, V]) get(key K, create func() V) *common[V] {
	c.mu.Lock()
	found := c.held[key].Value()
	if found == nil {
		if found = new(common[V]); c.held == nil {
			c.held = map[K]weak.Pointer[common[V]]{}
		}
		c.held[key] = weak.Make(found)
		runtime.AddCleanup(found, c.forget, key)
	}
	c.mu.Unlock()
	found.made.Do(func() { found.value = create() })
	return found
}

func (c *commons[K, V]) forget(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held[key].Value() == nil {
		delete(c.held, key)
	}
}
