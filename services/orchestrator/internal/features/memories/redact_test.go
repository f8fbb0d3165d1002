package memories

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/spindle/spindle/services/orchestrator/internal/extension"
)

func TestNoCredentialSurvivesInTextOrInACallsJSON(t *testing.T) {
	forms := []string{
		"sk-proj-%s", "ghp_%s", "github_pat_%s", "xoxb-%s", "spindle_%s", "Authorization: Bearer %s", "postgres://app:%s@db/main", "eyJhbGciOiJI.%s.c2ln",
		"DB_PASSWORD=%s", `"api_key": "%s"`, "aws_secret_access_key = %s", "client_secret: '%s'", "the password is %s", "login --token %s",
		"-----BEGIN OPENSSH PRIVATE KEY-----\n%s\n-----END OPENSSH PRIVATE KEY-----", "-----BEGIN PRIVATE KEY-----\n%s",
	}
	rapid.Check(t, func(t *rapid.T) {
		secret, around := rapid.StringMatching(`[A-Za-z0-9]{36,60}`).Draw(t, "secret"), rapid.StringMatching(`[a-z ]{0,20}[ \n]`)
		text := around.Draw(t, "before") + fmt.Sprintf(rapid.SampledFrom(forms).Draw(t, "form"), secret) + " " + around.Draw(t, "after")
		for _, given := range []string{text, extension.JSON(text)} {
			if got := Redact(given); strings.Contains(got, secret[:16]) || strings.Contains(got, secret[20:]) {
				t.Fatalf("%q becomes %q", given, got)
			}
		}
	})
}

func TestOrdinaryNotesAreLeftAlone(t *testing.T) {
	for _, text := range []string{
		"Run make test, at commit 3f786850e387550fdab836ed7e6dc881de23001b.", "Set GITHUB_TOKEN=$TOKEN first.", "The task-scheduler-configuration-file is in https://example.com:8443/a.",
		"max_tokens = 100000", "Ask for the password: it is in the vault.",
	} {
		if got := Redact(text); got != text {
			t.Errorf("%q becomes %q", text, got)
		}
	}
}
