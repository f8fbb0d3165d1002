package image_test

import (
	"archive/tar"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/imagetest"
	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/secret"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor/internal/cache"
	"github.com/spindle/spindle/services/executor/internal/datadir"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/filetree"
	"github.com/spindle/spindle/services/executor/internal/idmap"
	"github.com/spindle/spindle/services/executor/internal/image"
	"github.com/spindle/spindle/services/executor/internal/overlay"
)

var file, folder, link, hardLink = imagetest.File, imagetest.Folder, imagetest.Link, imagetest.HardLink

// A puller is a tenant with a cache. It is a value: a copy may be another tenant.
type puller struct {
	t       testing.TB
	data    *datadir.Dir
	cache   *cache.Cache
	tenant  string
	private []string
	login   *secret.Secret
	limit   filetree.Size
	room    func() error
}

func newPuller(t testing.TB) puller {
	data, err := datadir.Open(t.TempDir())
	check(t, err)
	t.Cleanup(func() { check(t, data.Close()) })
	store, err := cache.Open(data, 1<<40, slog.Default())
	check(t, err)
	return puller{t: t, data: data, cache: store, tenant: "acme", private: []string{"127.0.0.1"}, limit: image.MaxSize, room: store.CheckRoom}
}

func (p puller) with(password string, plain bool) puller {
	use := &spindlev1.HostCredential{Hosts: []string{"127.0.0.1"}, Username: "robot", PlainHttp: plain}
	p.login = secret.New(&spindlev1.Secret{Name: "REGISTRY", Use: &spindlev1.SecretUse{Kind: &spindlev1.SecretUse_Hosts{Hosts: use}}}, password)
	return p
}

func (p puller) pull(reference string) (*image.Image, error) {
	lease := p.cache.Lease(p.tenant)
	defer lease.Release()
	access := func(context.Context, outbound.Target) (*outbound.Route, *secret.Secret, error) {
		route, err := outbound.Direct().Guarded(p.private)
		return route, p.login, err
	}
	return image.Pull{Reference: reference, Access: access, Lease: lease, Owner: idmap.Unprivileged(), Limit: p.limit, CheckRoom: p.room}.Run(p.t.Context())
}

// files pulls an image, and describes all that an overlay of it shows.
func (p puller) files(reference string) map[string]string {
	p.t.Helper()
	pulled, err := p.pull(reference)
	check(p.t, err)
	scratch, err := p.data.Scratch()
	check(p.t, err)
	root, err := overlay.Mount(scratch, pulled.Layers, idmap.Unprivileged())
	check(p.t, err)
	defer root.Close()
	found := map[string]string{}
	check(p.t, filetree.Walk(p.t.Context(), root.Path(), func(name string, info fs.FileInfo) error {
		if owner := int(info.Sys().(*syscall.Stat_t).Uid); owner != idmap.Unprivileged().UID {
			p.t.Errorf("%s belongs to %d", name, owner)
		}
		content, _ := os.Readlink(root.Path() + "/" + name)
		if info.Mode().IsRegular() {
			data, err := os.ReadFile(root.Path() + "/" + name)
			check(p.t, err)
			content = string(data)
		}
		found[name] = strings.TrimSpace(fmt.Sprint(info.Mode(), " ", content))
		return nil
	}))
	return found
}

func (p puller) refuses(reference string, mentions ...string) error {
	p.t.Helper()
	_, err := p.pull(reference)
	for _, mention := range mentions {
		if fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), mention) {
			p.t.Errorf("the pull of %s gave %v; want a refusal with %q", reference, err, mention)
		}
	}
	return err
}

func plain(t testing.TB, entries ...imagetest.Entry) v1.Image {
	return imagetest.Image(t, v1.Config{}, imagetest.Layer(t, entries...))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestLayersMeanWhatTheyDidWhenBuilt(t *testing.T) {
	t.Parallel()
	setuid := file("usr/bin/su", "su")
	setuid.Mode = 0o4555
	device := imagetest.Entry{Header: tar.Header{Typeflag: tar.TypeChar, Name: "null", Devmajor: 1, Devminor: 3}}
	repeated := imagetest.Layer(t, file("again", "again"))
	built := imagetest.Image(t, v1.Config{},
		imagetest.Layer(t, folder("./", 0o755), folder("usr/bin", 0o555), setuid, device, link("bin", "usr/bin"), link("far", "/usr"),
			file("gone", ""), file("tree/a/b", ""), file("opaque/old", ""), file("opaque/inner/old", ""), file("was-file", ""), file("was-folder/x", "")),
		repeated,
		imagetest.Layer(t, file(".wh.gone", ""), file(".wh.tree", ""), file(".wh.again", ""), file("nowhere/.wh.x", ""),
			file("opaque/inner/new", "new"), file("opaque/.wh..wh..opq", ""), file("opaque/later", "later"),
			file("same", "same"), file(".wh.same", ""), folder("was-file", 0o750), file("was-folder", "file"),
			file("bin/through", "through"), file("/far/absolute", "absolute"), hardLink("su", "usr/bin/su"), hardLink("twin", "same")),
		repeated)
	want := map[string]string{
		"usr": "drwxr-xr-x", "usr/bin": "drwxr-xr-x", "usr/bin/su": "-rwxr-xr-x su", "su": "-rwxr-xr-x su",
		"bin": "Lrwxrwxrwx usr/bin", "usr/bin/through": "-rwxr-xr-x through", "far": "Lrwxrwxrwx /usr", "usr/absolute": "-rwxr-xr-x absolute",
		"opaque": "drwxr-xr-x", "opaque/inner": "drwxr-xr-x", "opaque/inner/new": "-rwxr-xr-x new", "opaque/later": "-rwxr-xr-x later",
		"same": "-rwxr-xr-x same", "twin": "-rwxr-xr-x same", "again": "-rwxr-xr-x again", "was-file": "drwxr-x---", "was-folder": "-rwxr-xr-x file",
	}
	if diff := cmp.Diff(want, newPuller(t).files(imagetest.NewRegistry(t).Push("tools:1", built))); diff != "" {
		t.Error(diff)
	}
}

func TestNoEntryLeadsOutOfTheImage(t *testing.T) {
	t.Parallel()
	registry, p, outside := imagetest.NewRegistry(t), newPuller(t), t.TempDir()
	kept := filepath.Join(outside, "kept")
	check(t, os.WriteFile(kept, []byte("kept"), 0o644))
	climb := strings.Repeat("../", 20) + outside
	for i, entries := range [][]imagetest.Entry{
		{file(climb+"/new", "")},
		{link("out", outside), file("out/new", "")},
		{link("out", climb), file("out/kept", "changed")},
		{link("out", outside), file("out/.wh.kept", "")},
		{link("out", outside), file("out/.wh..wh..opq", "")},
		{link("out", kept), file("out", "changed")},
		{link("out", outside), folder("out", 0o700), file("out/new", "")},
		{hardLink("twin", kept)},
		{hardLink("twin", climb+"/kept")},
		{link("out", outside), hardLink("twin", "out/kept")},
		{file(".wh...", "")},
	} {
		_, err := p.pull(registry.Push(fmt.Sprint("bad:", i), plain(t, entries...)))
		if err != nil && fault.KindOf(err) != fault.Invalid {
			t.Errorf("image %d: %v", i, err)
		}
		content, _ := os.ReadFile(kept)
		info, _ := os.Stat(kept)
		if names, _ := os.ReadDir(outside); len(names) != 1 || string(content) != "kept" || info.Sys().(*syscall.Stat_t).Nlink != 1 {
			t.Fatalf("image %d has left %v outside, with %q", i, names, content)
		}
	}
	_ = p.refuses(registry.Host+"/bad:0", "layer 1", "leads out of the image")
}

func TestATagIsPinnedAndADigestNeedsNoRegistry(t *testing.T) {
	t.Parallel()
	registry, p := imagetest.NewRegistry(t), newPuller(t)
	base := imagetest.Layer(t, file("base", ""))
	tag := registry.Push("tools:1", imagetest.Image(t, v1.Config{}, base, imagetest.Layer(t, file("version", "1"))))
	first, err := p.pull(tag)
	check(t, err)
	registry.Push("tools:1", imagetest.Image(t, v1.Config{}, base, imagetest.Layer(t, file("version", "2"))))
	blobs := registry.Blobs.Load()
	if got := p.files(tag)["version"]; got != "-rwxr-xr-x 2" || registry.Blobs.Load() != blobs+2 {
		t.Errorf("the tag gives %q for %d blobs; want the new image, for its configuration and one layer", got, registry.Blobs.Load()-blobs)
	}
	requests := registry.Requests.Load()
	if got := p.files(first.Pinned)["version"]; got != "-rwxr-xr-x 1" || registry.Requests.Load() != requests {
		t.Errorf("%s gives %q for %d requests", first.Pinned, got, registry.Requests.Load()-requests)
	}
}

func TestAnIndexGivesThisPlatformsImage(t *testing.T) {
	t.Parallel()
	registry, p := imagetest.NewRegistry(t), newPuller(t)
	builtFor := func(architecture string) mutate.IndexAddendum {
		return mutate.IndexAddendum{
			Add:        imagetest.ImageFor(t, architecture, v1.Config{}, imagetest.Layer(t, file(architecture, ""))),
			Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: architecture}},
		}
	}
	index := mutate.AppendManifests(empty.Index, builtFor("s390x"), builtFor(runtime.GOARCH))
	tag := registry.Push("tools:all", index)
	pulled, err := p.pull(tag)
	digest, _ := index.Digest()
	if check(t, err); p.files(tag)[runtime.GOARCH] == "" || pulled.Pinned != registry.Host+"/tools@"+digest.String() {
		t.Errorf("got %v as %s", p.files(tag), pulled.Pinned)
	}
	_ = p.refuses(registry.Push("tools:others", mutate.AppendManifests(empty.Index, builtFor("s390x"))), "linux/s390x", "the executor is linux/"+runtime.GOARCH)
	_ = p.refuses(registry.Push("tools:other", builtFor("s390x").Add.(v1.Image)), "it is for linux/s390x")
}

func TestManyWhoAskAtOnceShareOnePull(t *testing.T) {
	t.Parallel()
	registry, p := imagetest.NewRegistry(t), newPuller(t)
	tag := registry.Push("tools:1", plain(t, file("a", strings.Repeat("a", 1<<20))))
	var pulls sync.WaitGroup
	for range 20 {
		pulls.Go(func() {
			if _, err := p.pull(tag); err != nil {
				t.Error(err)
			}
		})
	}
	if pulls.Wait(); registry.Blobs.Load() != 2 {
		t.Errorf("%d blobs were fetched, want a configuration and a layer", registry.Blobs.Load())
	}
}

func TestAPrivateImageNeedsTheTenantsOwnSecret(t *testing.T) {
	password := rand.Text()
	for name, gate := range map[string]imagetest.Gate{"basic": imagetest.Basic("robot", password), "bearer": imagetest.Bearer("robot", password)} {
		t.Run(name, func(t *testing.T) {
			registry, p, docker := imagetest.NewRegistry(t, gate), newPuller(t), t.TempDir()
			settings := fmt.Sprintf(`{"auths": {%q: {"username": "robot", "password": %q}}}`, registry.Host, password)
			check(t, os.WriteFile(filepath.Join(docker, "config.json"), []byte(settings), 0o600))
			t.Setenv("DOCKER_CONFIG", docker)
			tag := registry.Push("private:1", plain(t, file("a", "")))

			_ = p.refuses(tag, "needs a secret for the host "+registry.Host)
			_ = p.with(password, false).refuses(tag, "REGISTRY may not be sent without TLS")
			if err := p.with("mistaken", true).refuses(tag, "refuses the secret REGISTRY"); strings.Contains(err.Error(), "mistaken") {
				t.Errorf("the password is in %q", err)
			}
			pulled, err := p.with(password, true).pull(tag)
			check(t, err)
			p.tenant = "other"
			_ = p.refuses(pulled.Pinned, "needs a secret")
		})
	}
}

func TestTheGuardCoversRegistriesTokenServersAndRedirects(t *testing.T) {
	t.Parallel()
	var reached atomic.Int64
	closed := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) }))
	defer closed.Close()
	byName := strings.Replace(closed.URL, "127.0.0.1", "localhost", 1) // The library itself refuses some addresses, but no name.
	for name, answer := range map[string]http.HandlerFunc{
		"token": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="%s/token"`, byName))
			w.WriteHeader(http.StatusUnauthorized)
		},
		"redirect": func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, closed.URL, http.StatusFound) },
	} {
		registry, p := imagetest.NewRegistry(t, func(http.Handler) http.Handler { return answer }), newPuller(t)
		p.private = []string{registry.Host}
		_ = p.refuses(registry.Host+"/"+name+":1", outbound.ErrPrivate.Error())
		_ = p.refuses(closed.Listener.Addr().String()+"/tools:1", outbound.ErrPrivate.Error())
	}
	if reached.Load() > 0 {
		t.Error("a server that is closed to the tenant was reached")
	}
}

// tampering answers the requests whose path has a word.
func tampering(word string, answer func(w http.ResponseWriter, r *http.Request, honest []byte)) imagetest.Gate {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !strings.Contains(r.URL.Path, word) {
				next.ServeHTTP(w, r)
				return
			}
			honest := httptest.NewRecorder()
			next.ServeHTTP(honest, r)
			answer(w, r, honest.Body.Bytes())
		})
	}
}

func TestABadAnswerIsNamedAndLeavesNothing(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	layer := imagetest.Layer(t, file("a", strings.Repeat("honest", 1000)))
	digest, _ := layer.Digest()
	other, _ := imagetest.Layer(t, file("a", strings.Repeat("forged", 1000))).Compressed()
	for why, gate := range map[string]imagetest.Gate{
		"checksum": tampering(digest.Hex, func(w http.ResponseWriter, _ *http.Request, _ []byte) { _, _ = io.Copy(w, other) }),
		"layer 1":  tampering(digest.Hex, func(w http.ResponseWriter, _ *http.Request, honest []byte) { _, _ = w.Write(honest[:2000]) }),
		"10 redirects": tampering(digest.Hex, func(w http.ResponseWriter, r *http.Request, _ []byte) {
			http.Redirect(w, r, "/v2/tools/blobs/"+digest.String(), http.StatusFound)
		}),
		"more than 4 MiB":    tampering("manifests", func(w http.ResponseWriter, _ *http.Request, _ []byte) { _, _ = w.Write(make([]byte, 5<<20)) }),
		"does not have it: ": tampering("manifests", func(w http.ResponseWriter, r *http.Request, _ []byte) { http.NotFound(w, r) }),
	} {
		p := newPuller(t)
		_ = p.refuses(imagetest.NewRegistry(t, gate).Push("tools:1", imagetest.Image(t, v1.Config{}, layer)), why)
		for _, pattern := range []string{"images/*/layer-*", "scratch/*"} {
			if left, _ := filepath.Glob(filepath.Join(p.data.Path, pattern)); len(left) > 0 {
				t.Errorf("%s: %v is left", why, left)
			}
		}
	}
	_ = newPuller(t).refuses("Not An Image", "is not an image's name")
}

func TestAPullEndsWithinAFileWhenTheDiskFills(t *testing.T) {
	t.Parallel()
	p, looks := newPuller(t), 0
	p.room = func() error {
		if looks++; looks > 2 {
			return errors.New("no room")
		}
		return nil
	}
	_ = p.refuses(imagetest.NewRegistry(t).Push("large:1", plain(t, file("a", strings.Repeat("x", 17<<20)))), "no room")
}

func TestLimits(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	registry, p := imagetest.NewRegistry(t), newPuller(t)
	p.limit = filetree.Size{Bytes: 1 << 20, Entries: 10}
	half := func(name string) v1.Layer { return imagetest.Layer(t, file(name, strings.Repeat("x", 600<<10))) }
	_, err := p.pull(registry.Push("fits:1", imagetest.Image(t, v1.Config{}, half("a"))))
	check(t, err)
	_ = p.refuses(registry.Push("large:1", imagetest.Image(t, v1.Config{}, half("a"), half("b"))), "layer 2", "more than 1 MiB or 10 entries")
	linking := imagetest.Layer(t, hardLink("b", "a"))
	_ = p.refuses(registry.Push("copied:1", imagetest.Image(t, v1.Config{}, half("a"), linking)), "layer 2", "more than 1 MiB")
	_, err = p.pull(registry.Push("linked:1", plain(t, file("a", strings.Repeat("x", 600<<10)), hardLink("b", "a"))))
	check(t, err)
	_ = p.refuses(registry.Push("deep:1", plain(t, file(strings.Repeat("a/", 20)+"a", ""))), "or 10 entries")
	_ = p.refuses(registry.Push("long:1", plain(t, file(strings.Repeat("a/", 3000)+"a", ""))), "too long")
	_ = p.refuses(registry.Push("layers:1", imagetest.Image(t, v1.Config{}, slices.Repeat([]v1.Layer{imagetest.Layer(t)}, 129)...)), "more than 128 layers")
	_ = p.refuses(registry.Push("variables:1", imagetest.Image(t, v1.Config{Env: []string{"A=" + strings.Repeat("a", 128<<10)}})), "more than 128 KiB")
}
