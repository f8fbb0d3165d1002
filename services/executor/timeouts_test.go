package executor_test

import (
	"net/http"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/imagetest"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor"
	"github.com/spindle/spindle/services/executor/internal/export"
	"github.com/spindle/spindle/services/executor/internal/image"
	"github.com/spindle/spindle/services/executor/internal/job"
	"github.com/spindle/spindle/services/executor/internal/system"
)

const brief = 200 * time.Millisecond

func neverAnswer(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func TestACloneEndsInTime(t *testing.T) {
	captest.Cap(t)
	captest.Lower(t, &job.Timeout, brief)
	source := &spindlev1.EnvironmentSpec_Git{Git: &spindlev1.GitSource{Url: serve(t, http.HandlerFunc(neverAnswer)) + "/repo"}}
	start(t, reachesRegistries).refuses(&spindlev1.EnvironmentSpec{Source: source}, "took more than 200ms")
}

func TestAPullEndsInTime(t *testing.T) {
	captest.Cap(t)
	captest.Lower(t, &image.PullTimeout, brief)
	registry := imagetest.NewRegistry(t, func(http.Handler) http.Handler { return http.HandlerFunc(neverAnswer) })
	start(t, reachesRegistries).refuses(imageSpec(registry.Host+"/tools:1"), "took more than 200ms")
}

func TestABashrcEndsInTime(t *testing.T) {
	captest.Cap(t)
	captest.Lower(t, &system.StartupTimeout, brief)
	start(t, reachesRegistries).refuses(inImage(t, v1.Config{}, imagetest.File("root/.bashrc", "sleep 600")), "~/.bashrc took more than 200ms")
}

func TestADownloadThatIsNotReadLetsItsWorkspaceMove(t *testing.T) {
	captest.Cap(t)
	captest.Lower(t, &export.HoldTime, brief)
	first, second := pair(t, executor.Config{})
	a := first.agent(nil)
	a.run("truncate -s 128M large")
	stream, err := a.Export(t.Context(), &executorv1.ExportRequest{TenantId: tenant, Workspace: a.workspace, Kind: spindlev1.DownloadKind_DOWNLOAD_KIND_FILE, Path: "large"})
	check(t, err)
	_, err = stream.Recv()
	check(t, err)
	a.run("rm large; touch kept")
	a.movedTo(second, a.handOver()).prints("ls", "kept")
}
