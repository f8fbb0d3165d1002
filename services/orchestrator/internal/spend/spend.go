// Package spend is the arithmetic of budgets. It does no I/O.
package spend

import (
	"cmp"
	"fmt"
	"math"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	// unlimited is above any budget, and leaves room to add.
	unlimited      = 1 << 61
	nanosInADollar = 1e9
	// What one request can be charged, whatever its provider says, so that no sum overflows.
	maxTokens, maxNanoUSD = 1 << 40, 1e15
)

// An Amount is tokens, and their cost in billionths of a US dollar.
type Amount struct{ Tokens, NanoUSD int64 }

// FromProto undoes Proto.
func FromProto(s *spindlev1.Spend) Amount { return Amount{s.GetTokens(), s.GetNanoUsd()} }

// Proto returns the amount as the API shows it.
func (a Amount) Proto() *spindlev1.Spend {
	return &spindlev1.Spend{Tokens: a.Tokens, NanoUsd: a.NanoUSD}
}

// Plus returns the sum.
func (a Amount) Plus(b Amount) Amount { return Amount{a.Tokens + b.Tokens, a.NanoUSD + b.NanoUSD} }

// Minus returns the difference, which may be negative.
func (a Amount) Minus(b Amount) Amount { return Amount{a.Tokens - b.Tokens, a.NanoUSD - b.NanoUSD} }

// Part returns one of n equal parts.
func (a Amount) Part(n int64) Amount { return Amount{a.Tokens / n, a.NanoUSD / n} }

// Covers reports whether a has at least b, in tokens and in money.
func (a Amount) Covers(b Amount) bool { return a.Tokens >= b.Tokens && a.NanoUSD >= b.NanoUSD }

// A Limit bounds tokens, money, both or neither: a field that is zero bounds nothing.
type Limit Amount

// NewLimit takes a budget as settings give it.
func NewLimit(tokens int64, usd float64) Limit {
	limit := Limit{tokens, int64(math.Round(usd * nanosInADollar))}
	if usd > 0 {
		limit.NanoUSD = max(limit.NanoUSD, 1)
	}
	return limit
}

// Binds reports whether the limit bounds anything.
func (l Limit) Binds() bool { return l != Limit{} }

// And returns the limit that keeps to both.
func (l Limit) And(other Limit) Limit {
	lower := func(a, b int64) int64 { return min(cmp.Or(a, b), cmp.Or(b, a)) }
	return Limit{lower(l.Tokens, other.Tokens), lower(l.NanoUSD, other.NanoUSD)}
}

// Left returns what the limit leaves once an amount is gone.
func (l Limit) Left(gone Amount) Amount {
	left := Amount(l).Minus(gone)
	if l.Tokens == 0 {
		left.Tokens = unlimited
	}
	if l.NanoUSD == 0 {
		left.NanoUSD = unlimited
	}
	return left
}

// Shortfall says, of a budget, why what it has left is less than a need.
func (l Limit) Shortfall(spent, need Amount) string {
	if left := l.Left(spent); left.Tokens < need.Tokens {
		return fmt.Sprintf("has %d of %d tokens left, and the next request may take %d", max(left.Tokens, 0), l.Tokens, need.Tokens)
	}
	dollars := func(nanos int64) string { return fmt.Sprintf("$%.4f", float64(max(nanos, 0))/nanosInADollar) }
	return fmt.Sprintf("has %s of %s left, and the next request may cost %s", dollars(l.NanoUSD-spent.NanoUSD), dollars(l.NanoUSD), dollars(need.NanoUSD))
}

// Of returns what a request's usage is charged.
func Of(usage *spindlev1.Usage) Amount {
	tokens := max(believed(usage.GetInputTokens())+believed(usage.GetOutputTokens()), believed(usage.GetTotalTokens()))
	return Amount{tokens, usage.GetNanoUsd()}
}

func believed(tokens int64) int64 { return min(max(tokens, 0), maxTokens) }

// Price returns what usage costs, rounded up. What only its total counts, as some providers' reasoning, is output.
func Price(usage *spindlev1.Usage, prices *samplerv1.Prices) int64 {
	input := believed(usage.GetInputTokens())
	cached := min(believed(usage.GetCachedInputTokens()), input)
	written := min(believed(usage.GetCacheWriteInputTokens()), input-cached)
	return toNanos(times(input-cached-written, prices.GetInput()) + times(cached, prices.GetCachedInput()) +
		times(written, prices.GetCacheWriteInput()) + times(Of(usage).Tokens-input, prices.GetOutput()))
}

// times gives trillionths of a dollar, exactly for any request that costs less than $9,000.
func times(tokens, price int64) float64 { return float64(tokens) * float64(price) }

func toNanos(trillionths float64) int64 { return int64(min(math.Ceil(trillionths/1000), maxNanoUSD)) }
