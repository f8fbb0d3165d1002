package toolsearch

import (
	"slices"
	"testing"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
)

func TestRank(t *testing.T) {
	specs := []*samplerv1.Tool{
		{Namespace: "mail", Name: "send", Description: "Sends a message. It can mention an issue, a branch or a repository of the user."},
		{Namespace: "tracker", Name: "createIssue", Description: "Opens a ticket for the user."},
		{Namespace: "git", Name: "list_branches", Description: "Shows what the repositories of the user have."},
		{Namespace: "maps", Name: "locate", Description: "查询天气", Input: &samplerv1.Tool_Parameters{Parameters: []byte(`{"properties":{"postcode":{"description":"Such as in Zürich"}}}`)}},
	}
	for query, want := range map[string][]string{
		"create issues":      {"createIssue", "send"},
		"BRANCH":             {"list_branches", "send"},
		"the user's ticket":  {"createIssue", "list_branches", "send"},
		"git repository":     {"list_branches", "send"},
		"postcode":           {"locate"},
		"zürich":             {"locate"},
		"天气":                 {"locate"},
		"properties, string": nil,
		"?!":                 nil,
	} {
		var got []string
		for _, spec := range rank(specs, query) {
			got = append(got, spec.GetName())
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q finds %q, want %q", query, got, want)
		}
	}
}
