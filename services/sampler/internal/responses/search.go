package responses

import (
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

type searchTool struct {
	Type              string         `json:"type"`
	ExternalWebAccess bool           `json:"external_web_access"`
	ContextSize       string         `json:"search_context_size,omitempty"`
	Filters           searchFilters  `json:"filters,omitzero"`
	Location          *wire.Location `json:"user_location,omitempty"`
}

type searchFilters struct {
	AllowedDomains []string `json:"allowed_domains"`
}

func encodeSearch(search *spindlev1.HostedSearch) searchTool {
	return searchTool{
		Type: "web_search", ExternalWebAccess: search.GetLive(), ContextSize: search.GetOptions().GetContextSize(),
		Filters: searchFilters{search.GetOptions().GetAllowedDomains()}, Location: wire.LocationOf(search),
	}
}
