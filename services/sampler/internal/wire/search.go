package wire

import (
	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// maxSources bounds the citations of one message.
const maxSources = 100

// A Location is the user's, for a provider's own search, as both makers take it.
type Location struct {
	Type     string `json:"type"`
	Country  string `json:"country,omitempty"`
	Region   string `json:"region,omitempty"`
	City     string `json:"city,omitempty"`
	Timezone string `json:"timezone,omitempty"`
}

// LocationOf returns nil if the search has none.
func LocationOf(search *spindlev1.HostedSearch) *Location {
	given := search.GetOptions().GetLocation()
	if proto.Size(given) == 0 {
		return nil
	}
	return &Location{Type: "approximate", Country: given.GetCountry(), Region: given.GetRegion(), City: given.GetCity(), Timezone: given.GetTimezone()}
}

// Cite adds those of some citations that are of web pages.
func Cite(sources []*spindlev1.WebSource, citations ...gjson.Result) []*spindlev1.WebSource {
	for _, citation := range citations {
		if address := citation.Get("url").Str; address != "" && len(sources) < maxSources {
			sources = append(sources, &spindlev1.WebSource{Url: address, Title: citation.Get("title").Str})
		}
	}
	return sources
}
