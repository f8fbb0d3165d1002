package spend

import (
	"sort"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
)

// leastOutputTokens is the shortest response that is worth asking for.
const leastOutputTokens = 256

// A Quote bounds what one request can cost.
type Quote struct {
	// Input and Output are the most tokens that it can have of each.
	Input, Output int64
	// Prices is nil if the model has none.
	Prices *samplerv1.Prices
}

// Most returns the bound, for which all input has the highest of its prices.
func (q Quote) Most() Amount {
	dearest := max(q.Prices.GetInput(), q.Prices.GetCachedInput(), q.Prices.GetCacheWriteInput())
	return Amount{q.Input + q.Output, toNanos(times(q.Input, dearest) + times(q.Output, q.Prices.GetOutput()))}
}

// Within returns the quote with as much of its output as an amount pays for. If that is
// too little to be of use, it reports false, and returns the least that would be.
func (q Quote) Within(left Amount) (Quote, bool) {
	if left.Covers(q.Most()) {
		return q, true
	}
	least := min(q.Output, leastOutputTokens)
	affordable := int64(sort.Search(int(q.Output), func(output int) bool {
		return !left.Covers(Quote{q.Input, int64(output) + 1, q.Prices}.Most())
	}))
	q.Output = max(affordable, least)
	return q, affordable >= least
}
