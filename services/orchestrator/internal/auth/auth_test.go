package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc"
	"pgregory.net/rapid"

	"github.com/spindle/spindle/internal/captest"
	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

// countingSource has one tenant, with one key that can be replaced.
type countingSource struct {
	metadatav1.DirectoryServiceClient
	key   atomic.Value
	calls atomic.Int64
}

func (s *countingSource) Sync(context.Context, *metadatav1.SyncRequest, ...grpc.CallOption) (*metadatav1.SyncResponse, error) {
	s.calls.Add(1)
	hash := sha256.Sum256([]byte(s.key.Load().(string)))
	return &metadatav1.SyncResponse{Changed: []*metadatav1.TenantAccess{{
		TenantId: uuid.Max.String(), Keys: []*metadatav1.HashedKey{{Sha256: hash[:], Key: &spindlev1.Key{}}},
	}}}, nil
}

func TestAFloodOfWrongKeysCostsLittleAndKeepsNoNewKeyOut(t *testing.T) {
	captest.Cap(t)
	synctest.Test(t, func(t *testing.T) {
		source := &countingSource{}
		source.key.Store("first")
		directory := NewDirectory(Config{Source: source, Transport: &http.Transport{}, Logger: slog.New(slog.DiscardHandler)})
		ctx, stop := context.WithCancel(t.Context())
		var running, flood sync.WaitGroup
		defer running.Wait()
		defer stop()
		running.Go(func() { directory.Run(ctx) })
		began := time.Now()
		for range 500 {
			flood.Go(func() {
				for time.Since(began) < time.Second {
					if _, err := directory.Authenticate(ctx, "Bearer "+rand.Text()); !fault.Is(err, fault.KindUnauthenticated) {
						t.Errorf("a wrong key gives %v", err)
					}
				}
			})
		}
		time.Sleep(time.Second / 2)
		source.key.Store("new")
		if _, err := directory.Authenticate(ctx, "Bearer new"); err != nil {
			t.Error(err)
		}
		flood.Wait()
		if calls := source.calls.Load(); calls > 22 {
			t.Errorf("a second's flood made %d calls", calls)
		}
	})
}

func TestAClaimIsFoundHoweverItsNameIsNested(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfN(rapid.StringMatching(`[ab]{1,2}(\.[ab])?`), 1, 4).Draw(t, "names")
		value := rapid.SampledFrom([]any{"text", true, json.Number("12345678901234567890")}).Draw(t, "value")
		claim := value
		for _, name := range slices.Backward(names) {
			if rapid.Bool().Draw(t, "listed") {
				claim = []any{nil, claim}
			}
			claim = map[string]any{name: claim, "other": "other"}
		}
		path, want := strings.Join(names, "."), strings.Trim(string(must(json.Marshal(value))), `"`)
		if got := claimValues(claim, path); !slices.Equal(got, []string{want}) {
			t.Fatalf("%s of %v is %q", path, claim, got)
		}
		for _, wrong := range []string{path + ".a", path + ".", "." + path, path[:len(path)-1], ""} {
			if got := claimValues(claim, wrong); got != nil {
				t.Fatalf("%q of %v is %q", wrong, claim, got)
			}
		}
	})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// endless stands in for the network, and answers every request with a body that never ends.
type endless struct{}

func (endless) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{Body: io.NopCloser(rand.Reader)}, nil
}

func TestAnIssuerIsReachedOnlySafelyAndReadOnlySoFar(t *testing.T) {
	captest.Cap(t)
	for url, allowed := range map[string]bool{
		"https://login.test": true, "http://127.0.0.1:1": true, "http://[::1]": true, "http://localhost": true,
		"http://login.test": false, "http://localhost.login.test": false, "http://192.0.2.1": false,
	} {
		response, err := careful{endless{}}.RoundTrip(must(http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)))
		if allowed != (err == nil) {
			t.Fatalf("%s gives %v", url, err)
		}
		if allowed {
			size, err := io.Copy(io.Discard, response.Body)
			if _, cut := errors.AsType[*http.MaxBytesError](errors.Join(err, response.Body.Close())); !cut || size != 1<<20 {
				t.Errorf("%d bytes were read, and then: %v", size, err)
			}
		}
	}
}
