package console

import (
	"context"
	"errors"
	"html/template"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/console/internal/view"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	// maxFormBytes has room for the longest input, with every byte escaped.
	maxFormBytes   = 4 << 20
	maxSignInBytes = 32 << 10
	// transferTimeout bounds the reading of a form, and each write to a browser.
	transferTimeout = 2 * time.Minute
)

var errSignedOut = status.Error(codes.Unauthenticated, "you are not signed in, or your session has ended")

// A visit is one request.
type visit struct {
	*http.Request
	w http.ResponseWriter
	// api is nil for a stranger.
	api     *client.Client
	session session
}

// A handler returns an error only if it has written nothing.
type handler func(context.Context, *visit) error

func (c *console) serve(handle handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v, ctx := &visit{Request: r, w: w}, r.Context()
		// The script sends a form again with the same key, so one whose answer was lost is not acted on twice.
		if key := r.Header.Get("Idempotency-Key"); client.CheckKey(key) == nil {
			ctx = metadata.AppendToOutgoingContext(ctx, "idempotency-key", key)
		}
		if err := handle(ctx, v); err != nil {
			c.refuse(ctx, v, err)
		}
	})
}

func (c *console) signedIn(handle handler) handler {
	return func(ctx context.Context, v *visit) (err error) {
		var found bool
		if v.session, found = c.resume(ctx, v); !found {
			return errSignedOut
		}
		if v.api, err = client.Over(c.api, v.session.key()); err != nil {
			return err
		}
		if err := v.readForm(maxFormBytes); err != nil {
			return err
		}
		return handle(ctx, v)
	}
}

// readForm reads the query and the body. The API takes only UTF-8.
func (v *visit) readForm(limit int64) error {
	if v.Method == http.MethodPost {
		_ = http.NewResponseController(v.w).SetReadDeadline(time.Now().Add(transferTimeout)) // Both protocols have deadlines.
		defer func() { _ = http.NewResponseController(v.w).SetReadDeadline(time.Time{}) }()
	}
	v.Body = http.MaxBytesReader(v.w, v.Body, limit)
	err := v.ParseForm()
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return status.Errorf(codes.InvalidArgument, "the form is over %d KiB", limit>>10)
	}
	if all, _ := url.QueryUnescape(v.URL.EscapedPath() + v.Form.Encode()); err != nil || strings.ToValidUTF8(all, "") != all {
		return status.Error(codes.InvalidArgument, "the address or the form is malformed")
	}
	return nil
}

// field returns a value of the query or the body, less the space around it.
func (v *visit) field(name string) string { return strings.TrimSpace(v.Form.Get(name)) }

func (v *visit) threadID() string { return v.PathValue("thread") }

// nextPage returns the request's own address with a page's token, or nothing if there is none.
func (v *visit) nextPage(token string) string {
	if token == "" {
		return ""
	}
	query := v.URL.Query()
	query.Set("page", token)
	return v.URL.EscapedPath() + "?" + query.Encode()
}

// byScript reports whether the console's script asks, and so wants only a part of a page.
func (v *visit) byScript() bool { return v.Header.Get("X-Requested-With") != "" }

// show answers with a template. Unless the script asks, that gets the layout around it.
func (v *visit) show(ctx context.Context, section, title, name string, data any) error {
	body, err := view.Render(name, data)
	if err == nil && !v.byScript() {
		var identity *spindlev1.Identity
		if identity, err = v.api.Identity.GetIdentity(ctx, &spindlev1.GetIdentityRequest{}); err == nil {
			body, err = view.Render("layout", view.Layout{Section: section, Title: title, Identity: identity, Body: body})
		}
	}
	if err == nil {
		v.write(http.StatusOK, body)
	}
	return err
}

func (v *visit) write(code int, page template.HTML) {
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(code)
	_ = v.send(string(page)) // Nobody is left to tell.
}

func (v *visit) send(data string) error {
	control := http.NewResponseController(v.w)
	_ = control.SetWriteDeadline(time.Now().Add(transferTimeout)) // Both protocols have deadlines.
	if _, err := io.WriteString(v.w, data); err != nil {
		return err
	}
	return errors.Join(control.Flush(), control.SetWriteDeadline(time.Time{}))
}

// done answers a form that has had its effect, unless there is an error. The script goes on to the address, if there is one.
func (v *visit) done(address string, err error) error {
	if err == nil {
		v.w.Header().Set("Location", address)
		v.w.WriteHeader(http.StatusNoContent)
	}
	return err
}
