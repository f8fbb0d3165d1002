package console

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A deadlineNoter refuses each stream, and keeps the last one's deadline.
type deadlineNoter struct {
	grpc.ClientConnInterface
	deadline time.Time
}

func (d *deadlineNoter) NewStream(ctx context.Context, _ *grpc.StreamDesc, _ string, _ ...grpc.CallOption) (grpc.ClientStream, error) {
	d.deadline, _ = ctx.Deadline()
	return nil, status.Error(codes.NotFound, "no such thread")
}

type patientRecorder struct{ *httptest.ResponseRecorder }

func (patientRecorder) SetWriteDeadline(time.Time) error { return nil }

func TestALiveTranscriptEndsWithItsSession(t *testing.T) {
	t.Parallel()
	api, signedIn, until := &deadlineNoter{}, httptest.NewRecorder(), time.Now().Add(streamLifetime/2)
	if err := sessionJar("secret").Put(signedIn, session{Credential: "key", Until: until}, false); err != nil {
		t.Fatal(err)
	}
	request := httptest.NewRequest(http.MethodGet, threadPath("t")+"/live?after=0", nil)
	request.AddCookie(signedIn.Result().Cookies()[0])
	NewHandler(Config{API: api, Secret: "secret", Logger: slog.New(slog.DiscardHandler)}).ServeHTTP(patientRecorder{httptest.NewRecorder()}, request)
	if api.deadline.Sub(until).Abs() > time.Minute {
		t.Errorf("the session ends at %s, and its stream at %s", until, api.deadline)
	}
}
