package prompt

import (
	"crypto/sha256"

	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	sharedSetups       = 64
	maxSharedSetupSize = 1 << 20
)

// Setups lets a tenant's threads have one copy between them of the same instructions and tools. It is safe for concurrent use.
type Setups struct{ encoded *lru.Cache[setupKey, []byte] }

type setupKey struct {
	tenant string
	sum    [sha256.Size]byte
}

// NewSetups returns an empty set.
func NewSetups() Setups {
	encoded, _ := lru.New[setupKey, []byte](sharedSetups) // The only error is for a size that is not positive.
	return Setups{encoded}
}

// Share is for a prompt that has no items yet.
func (s Setups) Share(tenant string, p *Prompt) {
	if p.body.Len() > maxSharedSetupSize {
		return
	}
	p.body.Share(func(data []byte) []byte {
		key := setupKey{tenant, sha256.Sum256(data)}
		if earlier, ok := s.encoded.Get(key); ok {
			return earlier
		}
		s.encoded.Add(key, data)
		return data
	})
}
