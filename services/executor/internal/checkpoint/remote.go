package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"google.golang.org/protobuf/proto"

	checkpointv1 "github.com/spindle/spindle/proto/spindle/checkpoint/v1"
	"github.com/spindle/spindle/services/executor/internal/checkpoint/bucket"
)

const (
	formatVersion    = 1
	maxManifestBytes = 16 << 20
	// transfers is about how many requests one operation has in flight.
	transfers = 6
	// requestTimeout bounds a request, which gets a second more for each slowestRate bytes.
	requestTimeout = 30 * time.Second
	slowestRate    = 128 << 10
	listTimeout    = 10 * time.Minute
)

// remote gives the object store's requests their deadlines, and its failures their meaning.
type remote struct{ objects bucket.Bucket }

func timeoutFor(bytes int64) time.Duration {
	return requestTimeout + time.Duration(bytes/slowestRate)*time.Second
}

func request(ctx context.Context, timeout time.Duration, send func(context.Context) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	switch err := send(limited); {
	case err == nil, errors.Is(err, bucket.ErrNotFound):
		return err
	case ctx.Err() != nil:
		return ctx.Err()
	default:
		return fmt.Errorf("%w: %s", ErrUnavailable, err.Error()) // Its deadline or full disk is not the caller's.
	}
}

func (r remote) upload(ctx context.Context, key, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return request(ctx, timeoutFor(info.Size()), func(ctx context.Context) error {
		return r.objects.Put(ctx, key, io.NewSectionReader(file, 0, info.Size()))
	})
}

// pack returns at most length bytes of a pack.
func (r remote) pack(ctx context.Context, family Family, name string, offset, length int64) (data []byte, err error) {
	err = request(ctx, timeoutFor(length), func(ctx context.Context) error {
		data, err = r.objects.Get(ctx, family.key(name), offset, length)
		return err
	})
	if errors.Is(err, bucket.ErrNotFound) {
		return nil, damaged("%s is missing", name)
	}
	return data, err
}

func (r remote) manifest(ctx context.Context, family Family, ref Ref) (*checkpointv1.Manifest, error) {
	var data []byte
	err := request(ctx, requestTimeout, func(ctx context.Context) (err error) {
		data, err = r.objects.Get(ctx, family.manifestKey(ref), 0, maxManifestBytes)
		return err
	})
	if errors.Is(err, bucket.ErrNotFound) {
		return nil, fmt.Errorf("%w: %s", ErrNotFound, ref.ID)
	} else if err != nil {
		return nil, err
	}
	manifest := &checkpointv1.Manifest{}
	err = proto.Unmarshal(data, manifest)
	if version := manifest.GetVersion(); err == nil && version > formatVersion {
		return nil, fmt.Errorf("checkpoint %s has format %d, which needs a newer executor", ref.ID, version)
	} else if err != nil || refOf(manifest) != ref || len(manifest.GetRoot().GetEntries()) != 1 {
		return nil, damaged("the manifest of %s is malformed", ref.ID)
	}
	return manifest, nil
}

func (r remote) list(ctx context.Context, folder string) (keys []string, err error) {
	err = request(ctx, listTimeout, func(ctx context.Context) error {
		keys, err = r.objects.List(ctx, folder)
		return err
	})
	return keys, err
}

func (r remote) delete(ctx context.Context, key string) error {
	return request(ctx, requestTimeout, func(ctx context.Context) error { return r.objects.Delete(ctx, key) })
}
