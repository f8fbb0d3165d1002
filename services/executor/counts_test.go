package executor_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/spindle/spindle/internal/captest"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor"
)

func TestAThreadHasAtMost64Sandboxes(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	a := start(t, executor.Config{}).agent(nil)
	root := a.run("mkdir $(seq 64); pwd")
	for i := 1; i < 64; i++ {
		a.mode(readOnly, fmt.Sprint(root, "/", i)).run("true")
	}
	more := a.mode(readOnly, root+"/64")
	wantCode(t, more.send(more.request("true")).err, codes.FailedPrecondition, "64 sandboxes")
	a.prints("echo well", "well")
}

func TestAWorkspaceHasAtMost256Submodules(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	f := newForge(t, true)
	onHost(t, f.dir, newRepo+`head=$(git rev-parse HEAD)
		for i in $(seq 257); do printf '[submodule "m%s"]\npath = m%s\nurl = ../repo\n' $i $i; done >.gitmodules
		for i in $(seq 257); do printf '160000 %s\tm%s\n' $head $i; done | git update-index --index-info
		git add .gitmodules; git commit -qm many`)
	_, err := start(t, reachesForges).create(uuid.NewString(), f.source(password, &spindlev1.GitSource{Submodules: true}), nil)
	wantCode(t, err, codes.InvalidArgument, "more than 256 submodules")
}

func TestAThreadHasAtMost256CallsUnderWay(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	a := start(t, executor.Config{}).agent(nil)
	ended := make(chan error, 257)
	for range cap(ended) {
		request := a.request("exec sleep 600")
		request.Yield = durationpb.New(time.Hour)
		go func() { ended <- a.send(request).err }()
	}
	wantCode(t, <-ended, codes.InvalidArgument, "256 calls are running")
}
