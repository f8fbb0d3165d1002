package settingsfile_test

import (
	"errors"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/config/settingsfile"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func TestCodexsKeysForExtensionsAreReadAndWrittenBack(t *testing.T) {
	for file, policy := range map[string]string{
		"approvals_reviewer = 'guardian_subagent'\nauto_review.policy = 'p'": `settings {approvals_reviewer: APPROVALS_REVIEWER_AUTO_REVIEW auto_review {policy: "p"}}`,
		"features.memories = true\nmemories.min_rollout_idle_hours = 12":     `settings {features {memories: true} memories {min_rollout_idle_hours: 12}}`,
		"tools.web_search = false":                                                  `settings {web_search: WEB_SEARCH_MODE_DISABLED}`,
		"features.web_search_request = true":                                        `settings {features {} web_search: WEB_SEARCH_MODE_LIVE}`,
		"web_search = 'cached'\ntools.web_search = true":                            `settings {web_search: WEB_SEARCH_MODE_CACHED}`,
		"tools.web_search = { context_size = 'low', location = { city = 'Lyon' } }": `settings {web_search_options {context_size: "low" location {city: "Lyon"}}}`,
		"requirements = { allowed_approvals_reviewers = ['user'], features.memories = false }": `settings {} requirements {
			allowed_approvals_reviewers: APPROVALS_REVIEWER_USER features {memories: false}}`,
	} {
		want := &spindlev1.Policy{}
		err := prototext.Unmarshal([]byte(policy), want)
		written, writeErr := settingsfile.Marshal(want)
		for _, text := range []string{file, string(written)} {
			if got, readErr := readPolicy("", text); errors.Join(err, writeErr, readErr) != nil || !proto.Equal(got, want) {
				t.Errorf("%q gives %v (%v)", text, got, errors.Join(err, writeErr, readErr))
			}
		}
	}
}
