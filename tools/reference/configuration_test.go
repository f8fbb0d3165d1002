package main

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protoregistry"
)

// scripts/check-generated sees that the page is written, and is current.
func TestNoPageIsWrittenUnlessTheKeysAndTheirWordsAgree(t *testing.T) {
	notes := strings.Replace(keyNotes, "\nsearxng_url =", "\nsearch_url =", 1)
	_, err := configurationPage(&protos{files: protoregistry.GlobalFiles}, notes)
	for _, want := range []string{"nothing reads the key search_url", "the key searxng_url has no description", "the key limits.max_steps has no description"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
}
