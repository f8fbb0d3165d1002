// Package image pulls OCI images into a tenant's cache, as layers that an overlay can stack.
// Images that begin with the same layers share them.
package image

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/spindle/spindle/services/executor/internal/cache"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/filetree"
	"github.com/spindle/spindle/services/executor/internal/idmap"
)

const (
	maxLayers = 128
	// maxVariableBytes bounds an image's variables together.
	maxVariableBytes = 128 << 10
)

// PullTimeout ends a pull. Only tests change it.
var PullTimeout = 25 * time.Minute

// MaxSize is the most that an image's layers may hold together, unpacked.
var MaxSize = filetree.Size{Bytes: 32 << 30, Entries: 2_000_000}

// An Image is one that is in the cache, for as long as its lease is held.
type Image struct {
	// Pinned names it by its digest, which for several platforms is that of their index.
	Pinned string
	// Layers are folders, of which the last is the topmost.
	Layers []string
	Config
}

// Config is what an image says of how to run it.
type Config struct {
	Env              map[string]string
	User, WorkingDir string
}

// A description is all that is kept of a manifest and its configuration.
type description struct {
	Config
	Layers []string
}

// A Pull is the getting of one image for one tenant.
type Pull struct {
	Reference string
	Access    Access
	Lease     *cache.Lease
	// Owner is whom the files belong to.
	Owner idmap.User
	// Limit bounds the image, and CheckRoom is asked now and then whether unpacking may go on.
	Limit     filetree.Size
	CheckRoom func() error
}

// Run asks the registry what a tag stands for, and for whatever the cache lacks.
func (p Pull) Run(ctx context.Context) (*Image, error) {
	reference, err := name.ParseReference(p.Reference)
	if err != nil {
		return nil, fault.Invalid.Errorf("%q is not an image's name, such as registry.example.com/team/tools:1.2", p.Reference)
	}
	limited, cancel := context.WithTimeoutCause(ctx, PullTimeout, fmt.Errorf("it took more than %s", PullTimeout))
	defer cancel()
	from := &registry{access: p.Access, repository: reference.Context()}
	defer from.close()
	image, err := p.run(limited, from, reference)
	if err != nil && ctx.Err() == nil {
		return nil, from.explain(p.Reference, err)
	}
	return image, err
}

func (p Pull) run(ctx context.Context, from *registry, reference name.Reference) (*Image, error) {
	pinned, err := from.pin(ctx, reference)
	if err != nil {
		return nil, err
	}
	described, err := cache.Get(ctx, p.Lease, cache.Key("image", pinned.Name(), runtime.GOARCH), func(_, _ string) (description, error) {
		return from.describe(ctx, pinned)
	})
	if err != nil {
		return nil, err
	}
	image := &Image{Pinned: pinned.Name(), Config: described.Note.Config}
	var size filetree.Size
	for i, digest := range described.Note.Layers {
		// What a layer's folder holds depends on all that lie under it.
		layer, err := cache.Get(ctx, p.Lease, cache.Key("layer", described.Note.Layers[:i+1], p.Owner), func(files, scratch string) (filetree.Size, error) {
			return p.addLayer(ctx, from, digest, stack{layers: image.Layers, size: size}, files, scratch)
		})
		if err != nil {
			return nil, fmt.Errorf("layer %d: %w", i+1, err)
		}
		image.Layers, size = append(image.Layers, layer.Dir), layer.Note
	}
	return image, nil
}

func (r *registry) pin(ctx context.Context, reference name.Reference) (name.Digest, error) {
	if digest, is := reference.(name.Digest); is {
		return r.repository.Digest(digest.DigestStr()), nil
	}
	puller, err := r.open(ctx)
	if err != nil {
		return name.Digest{}, err
	}
	// Registries that count pulls do not count a HEAD. Not all answer one, and its refusals give no reason.
	if found, err := puller.Head(ctx, reference); err == nil {
		return r.repository.Digest(found.Digest.String()), nil
	}
	found, err := puller.Get(ctx, reference)
	if err != nil {
		return name.Digest{}, err
	}
	return r.repository.Digest(found.Digest.String()), nil
}

var platform = v1.Platform{OS: "linux", Architecture: runtime.GOARCH}

func (r *registry) describe(ctx context.Context, pinned name.Digest) (d description, err error) {
	image, err := r.forPlatform(ctx, pinned)
	if err != nil {
		return d, err
	}
	manifest, err := image.Manifest()
	switch {
	case err != nil:
		return d, err
	case !manifest.Config.MediaType.IsConfig():
		return d, fmt.Errorf("it is no container image, but %q", manifest.Config.MediaType)
	case len(manifest.Layers) > maxLayers:
		return d, fmt.Errorf("it has more than %d layers", maxLayers)
	}
	file, err := image.ConfigFile()
	if err != nil {
		return d, err
	} else if built := file.Platform(); built != nil && !built.Satisfies(platform) {
		return d, fmt.Errorf("it is for %s, and the executor is %s", built, platform)
	}
	for _, layer := range manifest.Layers {
		d.Layers = append(d.Layers, layer.Digest.String())
	}
	d.User, d.WorkingDir = file.Config.User, file.Config.WorkingDir
	d.Env, err = ParseVariables(file.Config.Env)
	return d, err
}

func (r *registry) forPlatform(ctx context.Context, pinned name.Digest) (v1.Image, error) {
	puller, err := r.open(ctx)
	if err != nil {
		return nil, err
	}
	found, err := puller.Get(ctx, pinned)
	if err != nil {
		return nil, err
	} else if !found.MediaType.IsIndex() {
		return found.Image()
	}
	index, err := found.ImageIndex()
	if err != nil {
		return nil, err
	}
	manifest, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	var others []string
	for _, child := range manifest.Manifests {
		if child.MediaType.IsImage() && (child.Platform == nil || child.Platform.Satisfies(platform)) {
			return index.Image(child.Digest)
		} else if child.Platform != nil && child.Platform.OS != "unknown" { // That marks an attestation.
			others = append(others, child.Platform.String())
		}
	}
	return nil, fmt.Errorf("it is for %q, and the executor is %s", slices.Compact(others), platform)
}

// ParseVariables reads a list of NAME=VALUE, in which the later of two wins.
func ParseVariables(list []string) (map[string]string, error) {
	variables, bytes := map[string]string{}, 0
	for _, variable := range list {
		name, value, _ := strings.Cut(variable, "=")
		if bytes += len(variable); bytes > maxVariableBytes {
			return nil, fmt.Errorf("its variables have more than %d KiB", maxVariableBytes>>10)
		} else if name == "" || strings.ContainsRune(variable, 0) {
			return nil, errors.New("one of its variables has no name, or has a NUL character")
		}
		variables[name] = value
	}
	return variables, nil
}
