package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"golang.org/x/sync/errgroup"

	"github.com/spindle/spindle/internal/outbound"
)

const (
	parallelRemovals = 16

	keyVariable    = "AWS_ACCESS_KEY_ID"
	secretVariable = "AWS_SECRET_ACCESS_KEY" //nolint:gosec // It is a name.
	tokenVariable  = "AWS_SESSION_TOKEN"     //nolint:gosec // It is a name.
)

const maxIdleConnections = 16

type s3 struct {
	client       *minio.Core
	name, prefix string
}

// openS3 takes s3://BUCKET/PREFIX?region=REGION&endpoint=URL&use_path_style=BOOL.
// The credentials are those of the variables, and are looked for nowhere else.
func openS3(address *url.URL, getenv func(string) string, route *outbound.Route) (*s3, error) {
	if address.Host == "" {
		return nil, errors.New("its URL names no bucket")
	}
	host, options, err := s3Options(address.RawQuery)
	if err != nil {
		return nil, err
	}
	if getenv(keyVariable) == "" || getenv(secretVariable) == "" {
		return nil, fmt.Errorf("S3 needs credentials: set %s and %s", keyVariable, secretVariable)
	}
	options.Creds = credentials.NewStaticV4(getenv(keyVariable), getenv(secretVariable), getenv(tokenVariable))
	transport := route.Transport()
	transport.MaxIdleConnsPerHost, transport.ResponseHeaderTimeout = maxIdleConnections, time.Minute
	transport.DisableCompression, transport.ForceAttemptHTTP2 = true, false // An object comes as it was stored, and each transfer has a connection.
	options.Transport = transport
	client, err := minio.NewCore(host, options)
	if err != nil {
		return nil, err
	}
	return &s3{client, address.Host, strings.TrimLeft(strings.TrimRight(address.Path, "/")+"/", "/")}, nil
}

func s3Options(rawQuery string) (host string, options *minio.Options, err error) {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return "", nil, fmt.Errorf("its URL's parameters are malformed: %w", err)
	}
	for name := range query {
		if name != "region" && name != "endpoint" && name != "use_path_style" {
			return "", nil, fmt.Errorf("its URL has the parameter %q, and may have only region, endpoint and use_path_style", name)
		}
	}
	if !query.Has("endpoint") && query.Get("region") == "" {
		return "", nil, errors.New("its URL needs ?region=REGION for Amazon's S3, or ?endpoint=URL for another")
	}
	endpoint, err := url.Parse(cmp.Or(query.Get("endpoint"), "https://s3.amazonaws.com"))
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "" {
		return "", nil, errors.New("its endpoint must be http://HOST or https://HOST, with a port if need be")
	}
	options = &minio.Options{Secure: endpoint.Scheme == "https", Region: cmp.Or(query.Get("region"), "us-east-1"), MaxRetries: 2}
	if query.Has("use_path_style") {
		inPath, err := strconv.ParseBool(query.Get("use_path_style"))
		if err != nil {
			return "", nil, errors.New("its use_path_style must be true or false")
		}
		if options.BucketLookup = minio.BucketLookupDNS; inPath {
			options.BucketLookup = minio.BucketLookupPath
		}
	}
	return endpoint.Host, options, nil
}

func (b *s3) Put(ctx context.Context, key string, content *io.SectionReader) error {
	_, err := b.client.Client.PutObject(ctx, b.name, b.prefix+key, content, content.Size(),
		minio.PutObjectOptions{DisableMultipart: true, SendContentMd5: true, DisableContentSha256: true})
	return err
}

func (b *s3) Get(ctx context.Context, key string, offset, length int64) ([]byte, error) {
	var options minio.GetObjectOptions
	if err := options.SetRange(offset, offset+length-1); err != nil {
		return nil, err
	}
	body, info, _, err := b.client.GetObject(ctx, b.name, b.prefix+key, options)
	switch code := minio.ToErrorResponse(err).Code; {
	case code == minio.NoSuchKey:
		return nil, fmt.Errorf("%w: %s", ErrNotFound, key)
	case code == minio.InvalidRange:
		return nil, nil
	case err != nil:
		return nil, err
	}
	defer body.Close()
	if info.Size < 0 {
		return io.ReadAll(io.LimitReader(body, length))
	}
	data := make([]byte, min(length, info.Size))
	_, err = io.ReadFull(body, data)
	return data, err
}

func (b *s3) List(ctx context.Context, folder string) ([]string, error) {
	var keys []string
	for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: b.prefix + folder, Recursive: true}) {
		if object.Err != nil {
			return nil, object.Err
		}
		keys = append(keys, strings.TrimPrefix(object.Key, b.prefix))
	}
	return keys, ctx.Err()
}

func (b *s3) Delete(ctx context.Context, key string) error {
	return b.client.RemoveObject(ctx, b.name, b.prefix+key, minio.RemoveObjectOptions{})
}

func (b *s3) Clear(ctx context.Context, folder string) error {
	var removals errgroup.Group
	removals.SetLimit(parallelRemovals)
	for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: b.prefix + folder, Recursive: true}) {
		if object.Err != nil {
			return errors.Join(object.Err, removals.Wait())
		}
		removals.Go(func() error { return b.Delete(ctx, strings.TrimPrefix(object.Key, b.prefix)) })
	}
	return cmp.Or(removals.Wait(), ctx.Err())
}
