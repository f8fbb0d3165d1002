//go:build conda

package binary_test

import (
	"archive/tar"
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/spindle/spindle/internal/s3test"
)

func uploading(t *testing.T, name, content string) string {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	must(t, writer.AddFS(fstest.MapFS{name: {Data: []byte(content), Mode: 0o644}}))
	must(t, writer.Close())
	return fmt.Sprintf(`{"environments": [{"create": {"upload": {"archive": %q}}}]}`, base64.StdEncoding.EncodeToString(archive.Bytes()))
}

func TestTwoExecutorsShareS3ThroughItsOutage(t *testing.T) {
	t.Parallel()
	const prefix = "spindle"
	store, s := s3test.New(t), newSite(t)
	s.Env["SPINDLE_OBJECT_STORE"], s.Env["AWS_ACCESS_KEY_ID"], s.Env["AWS_SECRET_ACCESS_KEY"] = store.URL(prefix), s3test.AccessKey, s3test.SecretKey
	first := s.executor("first")
	_, api := s.start(postgresFor(t, s.User))
	thread := api.create(uploading(t, "f", "uploaded\n"))
	thread.prints("echo $NODE | tee -a f", "first")
	thread.saved()
	s.executor("second")

	store.Kill()
	thread.prints("echo outage | tee -a f", "outage")
	thread.prints("wc -l < f", "3")
	api.create("{}").prints("echo empty", "empty")
	if code, body := api.try("POST", "/v1/threads", uploading(t, "f", "refused\n")); code != http.StatusServiceUnavailable {
		t.Errorf("an upload with no store: %d %s", code, body)
	}
	store.Start()
	thread.saved()
	api.create(uploading(t, "f", "again\n")).prints("cat f", "again")

	first.Signal(syscall.SIGKILL)
	thread.prints("echo $NODE >> f; cat f", "uploaded\nfirst\noutage\nsecond")
	thread.fork().prints("cat f", "uploaded\nfirst\noutage\nsecond")

	if len(store.Keys(prefix)) == 0 {
		t.Fatal("nothing was stored")
	}
	for _, id := range api.call("GET", "/v1/threads", "").Get("threads.#.id").Array() {
		api.call("DELETE", chat{api, id.Str}.path(), "")
	}
	eventually(t, "an empty bucket", func() bool { return len(store.Keys(prefix)) == 0 })
}
