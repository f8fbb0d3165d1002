package egress

import (
	"crypto/rand"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"
)

// BenchmarkDownload fetches one file directly and through the proxy by turns, and reports the proxy's share of the
// direct speed. All is on loopback, so the client, the server and the proxy compete for processors, and no link hides its cost.
func BenchmarkDownload(b *testing.B) {
	const blocks = 64
	block := make([]byte, 1<<20)
	must(rand.Read(block))
	serve := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(blocks*len(block)))
		for range blocks {
			must(w.Write(block))
		}
	}
	plain, secure := newStage(b, httptest.NewServer, serve), newStage(b, httptest.NewTLSServer, serve)
	for _, c := range []struct {
		name    string
		stage   *stage
		address string
	}{{"plain", plain, plain.away}, {"tunnel", secure, secure.away}, {"secret", secure, secure.home}} {
		b.Run(c.name, func(b *testing.B) {
			var direct, proxied time.Duration
			for b.Loop() {
				direct += download(b, c.stage.server.Client(), c.stage.server.URL, blocks*len(block))
				proxied += download(b, c.stage.client, c.address, blocks*len(block))
			}
			megabytes := float64(b.N*blocks*len(block)) / 1e6
			b.ReportMetric(megabytes/direct.Seconds(), "direct-MB/s")
			b.ReportMetric(megabytes/proxied.Seconds(), "proxied-MB/s")
			b.ReportMetric(direct.Seconds()/proxied.Seconds(), "proxied/direct")
		})
	}
}

// download reads as io.Copy does, 32 KiB at a time.
func download(b *testing.B, client *http.Client, address string, size int) time.Duration {
	began := time.Now()
	response := must(client.Get(address)) //nolint:bodyclose // It is closed below.
	defer response.Body.Close()
	if n := must(io.Copy(struct{ io.Writer }{io.Discard}, response.Body)); n != int64(size) {
		b.Fatalf("got %d bytes", n)
	}
	return time.Since(began)
}
