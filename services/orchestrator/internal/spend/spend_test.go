package spend

import (
	"math"
	"testing"

	"pgregory.net/rapid"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func drawQuote(t *rapid.T) Quote {
	price := rapid.Int64Range(0, 600e6)
	return Quote{
		Input: rapid.Int64Range(0, 2e6).Draw(t, "input"), Output: rapid.Int64Range(1, 2e5).Draw(t, "output"),
		Prices: &samplerv1.Prices{Input: price.Draw(t, "in"), CachedInput: price.Draw(t, "cached"), CacheWriteInput: price.Draw(t, "write"), Output: price.Draw(t, "out")},
	}
}

func TestNoUsageWithinAQuoteCostsMoreThanItsBound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		quote := drawQuote(t)
		usage := &spindlev1.Usage{InputTokens: rapid.Int64Range(0, quote.Input).Draw(t, "used"), OutputTokens: rapid.Int64Range(0, quote.Output).Draw(t, "written")}
		usage.CachedInputTokens, usage.CacheWriteInputTokens = rapid.Int64().Draw(t, "read from the cache"), rapid.Int64().Draw(t, "put in the cache")
		usage.NanoUsd = new(Price(usage, quote.Prices))
		if charged := Of(usage); !quote.Most().Covers(charged) || !charged.Covers(Amount{}) {
			t.Fatalf("charged %v of %v", charged, quote.Most())
		}
	})
}

func TestAQuoteIsShortenedNoMoreThanItMustBe(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		wanted := drawQuote(t)
		most := wanted.Most()
		left := Amount{rapid.Int64Range(0, most.Tokens+1).Draw(t, "tokens"), rapid.Int64Range(0, most.NanoUSD+1).Draw(t, "money")}
		quote, affordable := wanted.Within(left)
		longer := Quote{quote.Input, quote.Output + 1, quote.Prices}
		if affordable != left.Covers(quote.Most()) || quote.Output > wanted.Output || quote.Output < min(wanted.Output, leastOutputTokens) ||
			quote.Output < wanted.Output && left.Covers(longer.Most()) {
			t.Fatalf("%v within %v is %v, %v", wanted, left, quote, affordable)
		}
	})
}

func TestPrices(t *testing.T) {
	prices := &samplerv1.Prices{Input: 2e6, CachedInput: 2e5, CacheWriteInput: 25e5, Output: 10e6}
	for name, test := range map[string]struct {
		usage *spindlev1.Usage
		want  int64
	}{
		"each at its own":        {&spindlev1.Usage{InputTokens: 1000, CachedInputTokens: 600, CacheWriteInputTokens: 100, OutputTokens: 50}, 600_000 + 120_000 + 250_000 + 500_000},
		"reasoning in the total": {&spindlev1.Usage{InputTokens: 10, OutputTokens: 10, TotalTokens: 110}, 20_000 + 1_000_000},
		"negative":               {&spindlev1.Usage{InputTokens: -5, OutputTokens: -5}, 0},
		"absurd":                 {&spindlev1.Usage{InputTokens: math.MaxInt64, OutputTokens: math.MaxInt64}, maxNanoUSD},
	} {
		if got := Price(test.usage, prices); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
	if !NewLimit(0, 1e-12).Binds() {
		t.Error("a tiny budget is no budget")
	}
}
