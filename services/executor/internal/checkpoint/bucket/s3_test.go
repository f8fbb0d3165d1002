//go:build conda

package bucket

import (
	"errors"
	"strings"
	"testing"

	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/s3test"
)

func TestS3(t *testing.T) {
	t.Parallel()
	server := s3test.New(t)
	open := func(location, secret string) Bucket {
		b, err := Open(location, func(name string) string {
			return map[string]string{keyVariable: s3test.AccessKey, secretVariable: secret}[name]
		}, outbound.Direct())
		if err != nil {
			t.Fatal(err)
		}
		return b
	}
	conform(t, open(server.URL(""), s3test.SecretKey))
	conform(t, open(server.URL("some/prefix/")+"&region=us-east-1&use_path_style=true", s3test.SecretKey))
	wantOutage(t, open(server.URL(""), "wrong"))
	if _, err := open(strings.Replace(server.URL(""), s3test.Bucket, "other", 1), s3test.SecretKey).Get(t.Context(), "a", 0, 1); err == nil || errors.Is(err, ErrNotFound) {
		t.Errorf("a missing bucket gives %v", err)
	}
	server.Kill()
	wantOutage(t, open(server.URL(""), s3test.SecretKey))
}
