package binary_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/scripted"
)

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(rig.Patience):
		t.Fatal("gave up waiting")
	}
	return value
}

func TestDevContinuesATurnWithNoClient(t *testing.T) {
	t.Parallel()
	user, asked := rig.NewUser(t), make(chan struct{}, 8)
	var lastLife atomic.Bool
	user.UseModel(&scripted.Server{Respond: func(r *scripted.Request) scripted.Reply {
		if r.Step() > 0 {
			defer func() { asked <- struct{}{} }()
			if !lastLife.Load() {
				return scripted.Reply{scripted.Silence()}
			}
		}
		return obey(r)
	}})
	dev := user.Dev()
	thread := newWeb(t, dev.Address, dev.Key).create("{}")
	turnID := thread.submit(saying("echo once | tee -a count"))
	receive(t, asked)

	for _, withPostgres := range []bool{false, true} {
		victims := []int{dev.PID()}
		if withPostgres {
			victims = append(dev.Descendants(), victims...)
			dev.Signal(syscall.SIGSTOP) // Or it would stop in good order on seeing its Postgres go.
		}
		for _, pid := range victims {
			_ = syscall.Kill(pid, syscall.SIGKILL) // It may have followed its parent.
		}
		dev.Wait()
		lastLife.Store(withPostgres)
		began := time.Now()
		dev = user.Dev()
		receive(t, asked)
		t.Logf("with Postgres killed too: %v; the turn went on after %v", withPostgres, time.Since(began))
	}
	thread.address = dev.Address
	contains(t, thread.await(turnID), "once")
	thread.prints("cat count", "once")
}

// readUntilGone requires each answer to be whole, or else UNAVAILABLE.
func readUntilGone(t *testing.T, thread chat) {
	for {
		response, err := thread.open("GET", thread.path(), "")
		if err != nil {
			return
		}
		body, err := io.ReadAll(response.Body)
		response.Body.Close()
		whole := response.StatusCode == http.StatusOK && gjson.ValidBytes(body) && gjson.GetBytes(body, "id").Str == thread.id
		if err != nil || !whole && response.StatusCode != http.StatusServiceUnavailable {
			t.Errorf("a read ended with %d %s (%v)", response.StatusCode, body, err)
			return
		}
	}
}

func TestWaitsAndStreamsEndAsUnavailableOnSIGTERM(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	user.UseModel(&scripted.Server{Respond: scripted.Sequence(scripted.Reply{scripted.Silence()})})
	dev := user.Dev()
	thread := newWeb(t, dev.Address, dev.Key).create("{}")
	turnID := thread.submit(saying("task"))
	conn, err := net.Dial("tcp", dev.Address)
	must(t, err)
	defer conn.Close()
	must(t, conn.SetDeadline(time.Now().Add(rig.Patience)))
	fmt.Fprintf(conn, "GET %s/turns/%s?wait=60s HTTP/1.1\r\nHost: spindle\r\nAuthorization: Bearer %s\r\n\r\n", thread.path(), turnID, dev.Key)
	stream, err := thread.open("GET", thread.path()+"/events?until_idle=true", "")
	must(t, err)
	defer stream.Body.Close()
	var readers sync.WaitGroup
	defer readers.Wait()
	for range 8 {
		readers.Go(func() { readUntilGone(t, thread) })
	}
	thread.call("GET", thread.path(), "") // By its answer, the node has read the wait that was sent before.

	dev.Signal(syscall.SIGTERM)
	wait, err := http.ReadResponse(bufio.NewReader(conn), nil)
	must(t, err)
	defer wait.Body.Close()
	if body := readAll(t, wait.Body); wait.StatusCode != http.StatusServiceUnavailable || gjson.Get(body, "code").Int() != int64(codes.Unavailable) {
		t.Errorf("the wait ended with %d %s", wait.StatusCode, body)
	}
	events := readAll(t, stream.Body)
	if _, last, _ := strings.Cut(events, "event: error\ndata: "); gjson.Get(last, "code").Int() != int64(codes.Unavailable) {
		t.Errorf("the stream was:\n%s", events)
	}
	expect(t, dev.Wait(), 0)
}
