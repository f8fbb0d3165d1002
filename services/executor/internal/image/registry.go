package image

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/secret"
	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/services/executor/internal/fault"
)

const (
	maxRedirects = 10
	// maxDocumentBytes bounds a manifest, an index, a configuration, a token and an error's text.
	maxDocumentBytes = 4 << 20
	maxReasonBytes   = 512
	// silenceTimeout is how long a registry may send nothing.
	silenceTimeout = time.Minute
)

// Access returns a tenant's way to a registry, and its login there if it has one.
// It is called only if the registry has to be asked.
type Access func(ctx context.Context, registry outbound.Target) (*outbound.Route, *secret.Secret, error)

// A registry is one pull's connection to a repository. It opens at its first use.
type registry struct {
	access     Access
	repository name.Repository
	pool       *http.Transport
	puller     *remote.Puller
	// login is nil for an anonymous pull.
	login    *secret.Secret
	password string
}

func (r *registry) open(ctx context.Context) (*remote.Puller, error) {
	if r.puller != nil {
		return r.puller, nil
	}
	target, err := outbound.ParseTarget(r.repository.RegistryStr(), 443)
	if err != nil {
		return nil, err
	}
	route, login, err := r.access(ctx, target)
	if err != nil {
		return nil, err
	}
	// An Authenticator, unlike a Keychain, never looks at the host's Docker settings.
	auth := authn.Anonymous
	if r.login = login; login != nil {
		if r.password, err = login.Value(); err != nil {
			return nil, err
		}
		auth = &authn.Basic{Username: login.Username(), Password: r.password}
	}
	r.pool = route.Transport()
	r.puller, err = remote.NewPuller(remote.WithAuth(auth), remote.WithTransport(wary{r.pool, login}), remote.WithUserAgent("spindle"))
	return r.puller, err
}

func (r *registry) close() {
	if r.pool != nil {
		r.pool.CloseIdleConnections()
	}
}

// explain names the cause of a failed pull, in words that hold no password.
func (r *registry) explain(reference string, err error) error {
	kind, advice := fault.KindOf(err), ""
	if kind == fault.Internal {
		kind = fault.Invalid
	}
	if answer, refused := errors.AsType[*transport.Error](err); refused {
		advice = r.advise(answer.StatusCode)
	}
	reason := err.Error()
	if r.password != "" {
		basic := base64.StdEncoding.EncodeToString([]byte(r.login.Username() + ":" + r.password))
		reason = strings.NewReplacer(r.password, "***", basic, "***").Replace(reason)
	}
	return kind.Errorf("cannot pull the image %s: %s%s", reference, advice, text.Head(text.OneLine(text.FromBytes([]byte(reason))), maxReasonBytes))
}

func (r *registry) advise(status int) string {
	switch denied := status == http.StatusUnauthorized || status == http.StatusForbidden; {
	case denied && r.login == nil:
		return "it is private or does not exist; a private one needs a secret for the host " + r.repository.RegistryStr() + ": "
	case denied:
		return "the registry refuses the secret " + r.login.GetName() + ", or has no such image: "
	case status == http.StatusNotFound:
		return "the registry does not have it: "
	case status == http.StatusTooManyRequests:
		return "the registry is limiting pulls: "
	}
	return ""
}

// wary bounds what a registry, or a server that it points to, can make the library do.
type wary struct {
	pool  http.RoundTripper
	login *secret.Secret
}

// layerKey marks the context of a request for a layer, whose size has limits of its own.
type layerKey struct{}

func (w wary) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" && !isLoopback(request.URL.Hostname()) {
		return nil, errors.New("only a registry on loopback may do without HTTPS")
	}
	if request.Header.Get("Authorization") != "" && w.login != nil && !w.login.GoesOver(request.URL.Scheme) {
		return nil, fmt.Errorf("the secret %s may not be sent without TLS", w.login.GetName())
	}
	for hop, n := request.Response, 1; hop != nil && hop.Request != nil; hop, n = hop.Request.Response, n+1 {
		if n > maxRedirects {
			return nil, fmt.Errorf("there are more than %d redirects", maxRedirects)
		}
	}
	ctx, cancel := context.WithCancelCause(request.Context())
	body := &waryBody{cancel: cancel, silence: time.AfterFunc(silenceTimeout, func() {
		cancel(fmt.Errorf("the registry has sent nothing for %s", silenceTimeout))
	})}
	response, err := w.pool.RoundTrip(request.WithContext(ctx))
	if err != nil {
		body.end()
		return nil, err
	}
	body.ReadCloser, body.bounded = response.Body, ctx.Value(layerKey{}) == nil || response.StatusCode != http.StatusOK
	response.Body = body
	return response, nil
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

type waryBody struct {
	io.ReadCloser
	cancel  context.CancelCauseFunc
	silence *time.Timer
	bounded bool
	read    int
}

func (b *waryBody) Read(into []byte) (int, error) {
	b.silence.Reset(silenceTimeout)
	n, err := b.ReadCloser.Read(into)
	b.silence.Stop()
	if b.read += n; b.bounded && b.read > maxDocumentBytes {
		return 0, fmt.Errorf("the registry's answer has more than %d MiB", maxDocumentBytes>>20)
	}
	return n, err
}

func (b *waryBody) Close() error {
	defer b.end()
	return b.ReadCloser.Close()
}

func (b *waryBody) end() {
	b.silence.Stop()
	b.cancel(nil)
}
