package sandbox

import (
	"slices"
	"sync"
)

// maxBlockedHosts bounds what one watcher is told.
const maxBlockedHosts = 16

// blockedHosts passes the proxy's refusals to all who watch. The proxy cannot
// tell which command asked, so commands that overlap see each other's.
type blockedHosts struct {
	mu       sync.Mutex
	watchers []*[]string
}

func (b *blockedHosts) report(host string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, seen := range b.watchers {
		if len(*seen) < maxBlockedHosts && !slices.Contains(*seen, host) {
			*seen = append(*seen, host)
		}
	}
}

// WatchBlocked gathers the hosts that the allow-list refuses, each once, until
// stop is first called. It must be called.
func (s *Sandbox) WatchBlocked() (stop func() []string) {
	b, seen := &s.blocked, new([]string)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.watchers = append(b.watchers, seen)
	return func() []string {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.watchers = slices.DeleteFunc(b.watchers, func(other *[]string) bool { return other == seen })
		return *seen
	}
}
