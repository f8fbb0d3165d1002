package api

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/grpc/test/bufconn"

	"github.com/spindle/spindle/internal/captest"
)

const mib = 1 << 20

func TestLargeRequestsInProgressAreBounded(t *testing.T) {
	captest.Cap(t)
	synctest.Test(t, func(t *testing.T) {
		var in intake
		take := func(tenant byte, bytes int64, want error) *claim {
			c := &claim{tenant: uuid.UUID{tenant}}
			c.end = func() { time.AfterFunc(time.Second, func() { in.leave(c) }) }
			if err := in.grow(t.Context(), c, bytes*mib); !errors.Is(err, want) {
				t.Fatalf("%d MiB for tenant %d: got %v, want %v", bytes, tenant, err, want)
			}
			return c
		}
		small, large := take(1, 160, nil), take(1, 352, nil)
		take(1, 1, errNoRoom)
		lesser := take(2, 352, nil)
		take(3, 160, nil)

		began := time.Now()
		take(4, 300, nil)
		if !large.ended || small.ended || lesser.ended || time.Since(began) != time.Second {
			t.Errorf("want the largest request of the largest tenant to have left first, got %v, %v and %v", large, small, lesser)
		}
		take(5, 352, errNoRoom)
		take(5, 52, nil)
		if lesser.ended {
			t.Error("a request was ended for nothing")
		}
	})
}

func (in *intake) held() (bytes int64) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, c := range in.claims {
		bytes += c.bytes
	}
	return bytes
}

func TestARequestHoldsRoomForWhatHasCome(t *testing.T) {
	const asJSON, asGRPC = "application/json", "application/grpc"
	message := func(size uint32) []byte {
		return append(binary.BigEndian.AppendUint32([]byte{0}, size), make([]byte, size)...)
	}
	for name, c := range map[string]struct {
		header       http.Header
		body         []byte
		length, want int64
	}{
		"small":           {http.Header{"Content-Type": {asJSON}}, []byte("{}"), -1, 0},
		"REST":            {http.Header{"Content-Type": {asJSON}}, make([]byte, mib), mib, mib},
		"chunked":         {http.Header{"Content-Type": {asJSON}}, make([]byte, mib), -1, mib + pieceBytes},
		"compressed":      {http.Header{"Content-Encoding": {"gzip"}}, make([]byte, 1000), 1000, 1000 * maxInflation},
		"a bomb":          {http.Header{"Content-Encoding": {"gzip"}}, make([]byte, mib), mib, maxRequestBytes},
		"gRPC":            {http.Header{"Content-Type": {asGRPC}}, message(mib), -1, mib + grpcPrefixBytes},
		"compressed gRPC": {http.Header{"Content-Type": {asGRPC}, "Grpc-Encoding": {"gzip"}}, message(5), -1, (10 + laterMessagesBytes) * maxInflation},
	} {
		var in intake
		r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", bytes.NewReader(c.body))
		r.Header, r.ContentLength = c.header, c.length
		r, done, err := in.receive(uuid.Max, httptest.NewRecorder(), r)
		if body, _ := io.ReadAll(r.Body); err != nil || !bytes.Equal(body, c.body) || in.held() != c.want {
			t.Errorf("%s: %d bytes hold %d, want %d: %v", name, len(body), in.held(), c.want, err)
		}
		if done(); in.held() != 0 {
			t.Errorf("%s: it keeps its room", name)
		}
	}
}

// serveInMemory runs the API's HTTP server in a bubble, and returns a way to open a connection and send something.
func serveInMemory(t *testing.T, handler http.HandlerFunc) (open func(string) net.Conn) {
	listener, ended := bufconn.Listen(mib), make(chan error)
	ctx, stop := context.WithCancel(t.Context())
	go func() {
		ended <- (&server{Config: &Config{Logger: slog.New(slog.DiscardHandler)}}).serveHTTP(ctx, listener, handler)
	}()
	t.Cleanup(func() {
		stop()
		if err := <-ended; err != nil {
			t.Error(err)
		}
		time.Sleep(time.Minute) // Connections linger as they close.
	})
	return func(first string) net.Conn {
		conn, err := listener.Dial()
		if err == nil {
			_, err = io.WriteString(conn, first)
		}
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		return conn
	}
}

func TestARequestThatStallsKeepsNobodyOut(t *testing.T) {
	captest.Cap(t)
	synctest.Test(t, func(t *testing.T) {
		var in intake
		open := serveInMemory(t, func(w http.ResponseWriter, r *http.Request) {
			_, done, err := in.receive(uuid.UUID{r.URL.Path[1]}, w, r)
			defer done()
			fmt.Fprint(w, err)
		})
		post := func(tenant, encoding string, declared, sent int) net.Conn {
			defer synctest.Wait()
			return open(fmt.Sprintf("POST /%s HTTP/1.1\r\nHost: x\r\nContent-Encoding: %s\r\nContent-Length: %d\r\n\r\n%s", tenant, encoding, declared, strings.Repeat("x", sent)))
		}
		wantAnswer := func(conn net.Conn, want error) {
			t.Helper()
			response, err := http.ReadResponse(bufio.NewReader(conn), nil)
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			if got, _ := io.ReadAll(response.Body); string(got) != fmt.Sprint(want) {
				t.Errorf("got %q, want %v", got, want)
			}
		}
		began, silent := time.Now(), post("a", "identity", maxRequestBytes, 0)
		if in.held() != pieceBytes {
			t.Errorf("a request that is only declared holds %d bytes", in.held())
		}
		// Compressed, a little holds much.
		greedy := post("a", "gzip", mib, mib/2)
		post("b", "gzip", mib, mib/2)
		post("c", "gzip", mib, 3*pieceBytes)
		wantAnswer(post("d", "gzip", 2*pieceBytes, 2*pieceBytes), nil)
		if wantAnswer(greedy, errNoRoom); time.Since(began) != 0 {
			t.Errorf("it took %v to make room", time.Since(began))
		}
		if wantAnswer(silent, errRequestTooSlow); time.Since(began) != 15*time.Minute {
			t.Errorf("it was cut after %v", time.Since(began))
		}
	})
}

func TestAConnectionIsBoundedInTimeAndCalls(t *testing.T) {
	captest.Cap(t)
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int64
		open := serveInMemory(t, func(_ http.ResponseWriter, r *http.Request) {
			if r.ProtoMajor == 2 {
				calls.Add(1)
				<-r.Context().Done()
			}
		})
		for sent, want := range map[string]time.Duration{"GET / HTTP/1.1\r\nHost: x\r\n": 10 * time.Second, "GET / HTTP/1.1\r\nHost: x\r\n\r\n": 5 * time.Minute} {
			began := time.Now()
			if _, _ = io.ReadAll(open(sent)); time.Since(began) != want {
				t.Errorf("after %q it was closed in %v", sent, time.Since(began))
			}
		}

		conn, header := open(http2.ClientPreface), new(bytes.Buffer)
		for name, value := range map[string]string{":method": "GET", ":scheme": "http", ":path": "/"} {
			_ = hpack.NewEncoder(header).WriteField(hpack.HeaderField{Name: name, Value: value})
		}
		frames := http2.NewFramer(conn, conn)
		err := frames.WriteSettings()
		for i := range uint32(10_001) {
			err = errors.Join(err, frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 2*i + 1, BlockFragment: header.Bytes(), EndHeaders: true, EndStream: true}))
		}
		var frame http2.Frame
		for err == nil && (frame == nil || frame.Header().Type != http2.FrameRSTStream) {
			frame, err = frames.ReadFrame()
		}
		if synctest.Wait(); err != nil || frame.Header().StreamID != 20_001 || calls.Load() != 10_000 {
			t.Errorf("%d calls are served, and then: %v, %v", calls.Load(), frame, err)
		}
	})
}
