package messages

import (
	"cmp"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

// searchesByContextSize stands in for a setting that this API lacks.
var searchesByContextSize = map[string]int{"low": 4, "high": 8}

const usualSearches = 5

type searchTool struct {
	Type           string         `json:"type"`
	Name           string         `json:"name"`
	MaxUses        int            `json:"max_uses"`
	AllowedDomains []string       `json:"allowed_domains,omitempty"`
	Location       *wire.Location `json:"user_location,omitempty"`
}

func encodeSearch(search *spindlev1.HostedSearch) searchTool {
	return searchTool{
		Type: "web_search_20250305", Name: "web_search", MaxUses: cmp.Or(searchesByContextSize[search.GetOptions().GetContextSize()], usualSearches),
		AllowedDomains: search.GetOptions().GetAllowedDomains(), Location: wire.LocationOf(search),
	}
}
