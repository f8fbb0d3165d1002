package bucket

import (
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spindle/spindle/internal/outbound"
)

func put(t *testing.T, b Bucket, key, content string) error {
	return b.Put(t.Context(), key, io.NewSectionReader(strings.NewReader(content), 0, int64(len(content))))
}

// conform checks what every Bucket must do.
func conform(t *testing.T, b Bucket) {
	ctx := t.Context()
	if err := errors.Join(put(t, b, "t/w/a", "old"), put(t, b, "t/w/a", "0123456789"), put(t, b, "t/w/b", "b"), put(t, b, "t/w2/c", "c")); err != nil {
		t.Fatal(err)
	}
	for span, want := range map[[2]int64]string{{0, 1}: "0", {2, 3}: "234", {0, 1 << 30}: "0123456789", {8, 5}: "89", {10, 5}: ""} {
		if got, err := b.Get(ctx, "t/w/a", span[0], span[1]); string(got) != want || err != nil {
			t.Errorf("%v gives %q, %v", span, got, err)
		}
	}
	for _, want := range [][]string{{"t/w/a", "t/w/b"}, {"t/w/b"}, nil} {
		if got, err := b.List(ctx, "t/w/"); !slices.Equal(got, want) || err != nil {
			t.Fatalf("it lists %v, %v; want %v", got, err, want)
		}
		if len(want) > 0 {
			if err := errors.Join(b.Delete(ctx, want[0]), b.Delete(ctx, want[0])); err != nil {
				t.Fatal(err)
			}
		}
	}
	if _, err := b.Get(ctx, "t/w/a", 0, 1); !errors.Is(err, ErrNotFound) {
		t.Errorf("a deleted object gives %v", err)
	}
	if err := errors.Join(put(t, b, "t2/w/d", "d"), b.Clear(ctx, "t/"), b.Clear(ctx, "t/")); err != nil {
		t.Fatal(err)
	}
	_, cleared := b.Get(ctx, "t/w2/c", 0, 1)
	if _, beside := b.Get(ctx, "t2/w/d", 0, 1); !errors.Is(cleared, ErrNotFound) || beside != nil {
		t.Errorf("an object in a cleared folder gives %v, and one beside it %v", cleared, beside)
	}
}

// wantOutage checks that a bucket which cannot answer does not pass for an empty one.
func wantOutage(t *testing.T, b Bucket) {
	t.Helper()
	_, get := b.Get(t.Context(), "t/w/a", 0, 1)
	_, list := b.List(t.Context(), "t/w/")
	for i, err := range []error{get, list, put(t, b, "t/w/a", "a"), b.Clear(t.Context(), "t/")} {
		if err == nil || errors.Is(err, ErrNotFound) {
			t.Errorf("call %d gives %v", i, err)
		}
	}
}

func TestFolder(t *testing.T) {
	t.Parallel()
	for _, scheme := range []string{"", "file://"} {
		dir := t.TempDir() + "/new/objects"
		b, err := Open(scheme+dir, nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		conform(t, b)
		if err := os.RemoveAll(dir); err != nil {
			t.Fatal(err)
		}
		wantOutage(t, b)
	}
}

func TestABadLocationIsExplained(t *testing.T) {
	t.Parallel()
	for location, want := range map[string]string{
		"":                                   "no path",
		"gs://b":                             "s3://BUCKET",
		"file://relative/path":               "file:///PATH",
		"s3://key:hunter2@b":                 "put them in AWS_ACCESS_KEY_ID",
		"s3://key:hunter2@b:x":               "malformed",
		"s3:///prefix":                       "no bucket",
		"s3://b":                             "?region=",
		"s3://b?regoin=r":                    `"regoin"`,
		"s3://b?endpoint=127.0.0.1:1":        "http://HOST",
		"s3://b?region=r&use_path_style=yes": "true or false",
		"s3://b?endpoint=http://127.0.0.1:1": "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
	} {
		_, err := Open(location, func(string) string { return "" }, outbound.Direct())
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives %v, want %q", location, err, want)
		}
	}
}
