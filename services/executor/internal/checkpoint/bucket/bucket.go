// Package bucket keeps objects in a folder or in S3.
package bucket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"

	"github.com/spindle/spindle/internal/outbound"
)

// ErrNotFound says that the bucket answered, and has no such object.
var ErrNotFound = errors.New("no such object")

// A Bucket holds objects, whose keys are paths.
type Bucket interface {
	// Put stores an object durably, whole or not at all.
	Put(ctx context.Context, key string, content *io.SectionReader) error
	// Get returns length bytes from offset on, or fewer if the object ends first.
	Get(ctx context.Context, key string, offset, length int64) ([]byte, error)
	// List returns the keys of the objects in a folder, whose name ends in a slash.
	List(ctx context.Context, folder string) ([]string, error)
	// Delete removes an object. One that is not there is no error.
	Delete(ctx context.Context, key string) error
	// Clear removes every object in a folder, at any depth.
	Clear(ctx context.Context, folder string) error
}

// Open returns the bucket at a path, a file:// URL or an s3:// URL. It uses no network.
func Open(location string, getenv func(string) string, route *outbound.Route) (Bucket, error) {
	if !strings.Contains(location, "://") {
		return openFolder(location)
	}
	address, err := url.Parse(location)
	switch {
	case err != nil:
		return nil, errors.New("its URL is malformed") // The cause would quote it, secrets and all.
	case address.User != nil:
		return nil, fmt.Errorf("its URL has credentials: put them in %s and %s", keyVariable, secretVariable)
	case address.Scheme == "s3":
		return openS3(address, getenv, route)
	case address.Scheme == "file" && address.Host == "" && address.RawQuery == "":
		return openFolder(address.Path)
	}
	return nil, errors.New("it must be a folder's path, file:///PATH or s3://BUCKET")
}
