package executor_test

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/uuid"

	"github.com/spindle/spindle/internal/imagetest"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func TestAnImageThatIsReadyStaysForTheTurn(t *testing.T) {
	t.Parallel()
	config, registry := reachesRegistries, imagetest.NewRegistry(t)
	config.Sandboxes.Images.CacheBytes = 1
	a := start(t, config).agent(imageSpec(registry.Push("tools:1", imagetest.Image(t, v1.Config{}, tools(t)))))
	a.wantRoom(true)
	fetched := registry.Blobs.Load()
	if a.run("true"); registry.Blobs.Load() != fetched {
		t.Error("the turn's first command pulled the image again")
	}
	a.close(false)
	eventually(t, "the image is evicted", func() bool {
		entries, _ := os.ReadDir(filepath.Join(a.config.DataDir, "images", tenant))
		return len(entries) == 0
	})
}

func TestASetUpScriptHasASlotWhileItRuns(t *testing.T) {
	t.Parallel()
	config, running := reachesRegistries, make(chan struct{})
	config.Capacity = 1
	held, letGo := context.WithCancel(t.Context())
	defer letGo()
	url := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		close(running)
		<-held.Done()
	}))
	a, made := start(t, config).agent(nil), make(chan error, 1)
	go func() {
		_, err := a.create(uuid.NewString(), &spindlev1.EnvironmentSpec{Setup: &spindlev1.Setup{Script: "curl " + url, AllowedHosts: []string{serverAddress}}}, nil)
		made <- err
	}()
	<-running
	a.wantRoom(false)
	letGo()
	check(t, <-made)
	a.wantRoom(true)
}
