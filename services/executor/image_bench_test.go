package executor_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/spindle/spindle/internal/imagetest"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// filler is a layer of 5,000 files and 100 MB, which packs to about half of that.
func filler(b *testing.B, name string) v1.Layer {
	var entries []imagetest.Entry
	random, content := rand.NewChaCha8([32]byte{}), make([]byte, 10_000)
	for i := range 5000 {
		_, _ = random.Read(content) // It never fails.
		entries = append(entries, imagetest.File(fmt.Sprintf("opt/%s/%d/%d", name, i/20, i), fmt.Sprintf("%x", content)))
	}
	return imagetest.DenseLayer(b, entries...)
}

// BenchmarkStart is the making of an environment, and its first command.
func BenchmarkStart(b *testing.B) {
	begin := func(n *node, spec *spindlev1.EnvironmentSpec) {
		a := n.agent(spec)
		a.wantRoom(true)
		a.run("true")
		a.close(true)
	}
	cached := func(spec *spindlev1.EnvironmentSpec) func(*testing.B) {
		return func(b *testing.B) {
			n := start(b, reachesRegistries)
			for begin(n, spec); b.Loop(); {
				begin(n, spec)
			}
		}
	}
	b.Run("no image", cached(nil))
	registry, layers := imagetest.NewRegistry(b), []v1.Layer{tools(b)}
	for _, size := range []int{1, 10} {
		for len(layers) <= size {
			layers = append(layers, filler(b, fmt.Sprint(len(layers))))
		}
		spec := imageSpec(registry.Push(fmt.Sprint("sized:", size), imagetest.Image(b, v1.Config{}, layers...)))
		b.Run(fmt.Sprintf("%d00 MB/cold", size), func(b *testing.B) {
			for b.Loop() {
				begin(start(b, reachesRegistries), spec)
			}
		})
		b.Run(fmt.Sprintf("%d00 MB/cached", size), cached(spec))
		withSetup := &spindlev1.EnvironmentSpec{Image: spec.GetImage(), Setup: &spindlev1.Setup{Script: "mkdir /venv; echo >built"}}
		b.Run(fmt.Sprintf("%d00 MB/cached with a script", size), cached(withSetup))
	}
}

// BenchmarkExecInAnImage is to be compared with BenchmarkExec.
func BenchmarkExecInAnImage(b *testing.B) {
	a := start(b, reachesRegistries).agent(inImage(b, v1.Config{}))
	a.run("true")
	for b.Loop() {
		request := a.request("true")
		check(b, a.send(request).err)
		a.confirmed = []string{request.GetCall().GetId()}
	}
}
