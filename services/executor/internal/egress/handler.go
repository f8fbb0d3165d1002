package egress

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/spindle/spindle/internal/outbound"
)

// The values of the X-Proxy-Error header on a refusal.
const (
	blockedByAllowList = "blocked-by-allowlist"
	blockedByPolicy    = "blocked-by-policy"
)

var errNotAllowed = errors.New("not on the allow-list")

// A blocked is a refusal that no approval can lift. Its text is for the client.
type blocked string

func (b blocked) Error() string { return string(b) }

type handler struct {
	*Proxy
	// running ends with the proxy. A tunnel uses it and not its request's context,
	// which ends as soon as the client has half-closed.
	running   context.Context
	onBlocked func(host string)

	mu    sync.Mutex
	pools map[*outbound.Route]pool
}

func (h *handler) serve(w *clientWriter, r *http.Request) {
	t, err := targetOf(r)
	switch {
	case err != nil:
		http.Error(w, "Bad proxy request: "+err.Error()+".", http.StatusBadRequest)
	case h.deny.Has(t):
		h.fail(w, t, blocked("it is a denied host, which no approval opens"))
	case !h.allow.Has(t) && !h.isMirror(t):
		h.fail(w, t, errNotAllowed)
	case r.Method != http.MethodConnect:
		h.forward(w, r, t)
	case len(h.secrets(h.running).At(t)) > 0:
		h.intercept(w, t)
	default:
		h.connect(w, t)
	}
}

func targetOf(r *http.Request) (outbound.Target, error) {
	switch {
	case r.Method == http.MethodConnect:
		return outbound.ParseTarget(r.URL.Host, 443)
	case r.URL.Scheme == "http", r.URL.Scheme == "https":
		return outbound.TargetOf(r.URL)
	}
	return outbound.Target{}, errors.New("send CONNECT, or a request for a whole http:// or https:// URL")
}

func (h *handler) isMirror(t outbound.Target) bool { return h.client.Mirrors && h.exit.mirrors.Has(t) }

// routeTo returns the way to a target, and a context that ends once there is another.
func (h *handler) routeTo(t outbound.Target) (_ *outbound.Route, current context.Context) {
	if h.isMirror(t) {
		return h.exit.toMirrors, context.Background()
	}
	return h.client.Tenant.Route()
}

// whileOpen returns a context that also ends if the operator closes a private target to the tenant.
func (h *handler) whileOpen(ctx context.Context, t outbound.Target) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancel(ctx)
	_, current := h.routeTo(t)
	var watching sync.WaitGroup
	watching.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-current.Done():
			}
			var route *outbound.Route
			if route, current = h.routeTo(t); errors.Is(route.Check(ctx, t), outbound.ErrPrivate) {
				cancel()
			}
		}
	})
	return ctx, func() {
		cancel()
		watching.Wait()
	}
}

// fail answers a request that got no response.
func (h *handler) fail(w http.ResponseWriter, t outbound.Target, err error) {
	reason, advice := blockedByPolicy, err.Error()
	_, isBlocked := errors.AsType[blocked](err)
	switch {
	case errors.Is(err, errNotAllowed):
		reason, advice = blockedByAllowList, "it is not an allowed host. The user can allow it with --allow-host, or in the thread's allowed_hosts"
		h.onBlocked(t.HostPattern())
	case errors.Is(err, outbound.ErrPrivate):
		advice = "its address is not public. The operator can open it, among the tenant's private hosts or with --allow-private"
	case !isBlocked:
		http.Error(w, fmt.Sprintf("The sandbox's proxy cannot reach %s: %s.", t, Describe(err)), http.StatusBadGateway)
		return
	}
	w.Header().Set("X-Proxy-Error", reason)
	http.Error(w, fmt.Sprintf("The sandbox blocks %s: %s.", t, advice), http.StatusForbidden)
}

// Describe says why a host could not be reached. It leaves out the addresses of the executor and of its name server.
func Describe(err error) string {
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok {
		if dnsErr.IsNotFound {
			return "no such host"
		}
		return "the name lookup failed"
	}
	if opErr, ok := errors.AsType[*net.OpError](err); ok {
		return opErr.Err.Error()
	}
	return err.Error()
}

// A clientWriter fails once it has stalled, and notes whether its connection was taken over.
type clientWriter struct {
	http.ResponseWriter
	hijacked bool
}

func (w *clientWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *clientWriter) Write(p []byte) (int, error) {
	w.extendDeadline()
	return w.ResponseWriter.Write(p)
}

func (w *clientWriter) extendDeadline() {
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(stallTimeout))
}

func (w *clientWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(w.ResponseWriter).Hijack()
	w.hijacked = err == nil
	return conn, buffered, err
}
