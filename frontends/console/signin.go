package console

import (
	"context"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/console/internal/view"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const signInPath = Prefix + "sign-in"

func (c *console) showSignIn(_ context.Context, v *visit) error {
	return c.offerSignIn(v, v.URL.Query().Get("next"), nil)
}

// offerSignIn also says why the last attempt failed, if it did.
func (c *console) offerSignIn(v *visit, next string, failure error) error {
	form, httpStatus := view.SignIn{Next: next}, http.StatusOK
	if c.login != nil {
		form.Provider = c.login.host()
	}
	if failure != nil {
		form.Problem, httpStatus = problemOf(failure)
	}
	body, err := view.Render("sign-in", form)
	if err == nil {
		body, err = view.Render("layout", view.Layout{Title: "Sign in", Body: body})
	}
	if err == nil {
		v.write(httpStatus, body)
	}
	return err
}

func (c *console) signInWithKey(ctx context.Context, v *visit) error {
	if err := v.readForm(maxSignInBytes); err != nil {
		return err
	}
	err := c.beginSession(ctx, v, session{Credential: strings.TrimSpace(v.PostForm.Get("key")), Secure: v.isSecure()})
	if status.Code(err) == codes.Unauthenticated {
		return advised{err, "Check it, or ask an admin for one from `spindle key create`."}
	}
	return v.done(within(v.field("next")), err)
}

func (c *console) beginSession(ctx context.Context, v *visit, s session) error {
	api, err := client.Over(c.api, s.key())
	if err != nil {
		return status.Error(codes.Unauthenticated, err.Error())
	}
	if _, err := api.Identity.GetIdentity(ctx, &spindlev1.GetIdentityRequest{}); err != nil {
		return err
	}
	s.Until = time.Now().Add(sessionLifetime)
	if err := c.sessions.Put(v.w, s, s.Secure); err != nil {
		return advised{status.Errorf(codes.InvalidArgument, "the token cannot be kept: %v", err), "Have the provider put fewer claims in it."}
	}
	return nil
}

// isSecure goes by the origin of a form as its browser sees it, since a proxy in front may be what speaks TLS.
func (v *visit) isSecure() bool {
	origin := v.Header.Get("Origin")
	return v.TLS != nil && origin == "" || strings.HasPrefix(origin, "https://")
}

func (c *console) signOut(_ context.Context, v *visit) error {
	c.sessions.Clear(v.w)
	return v.done(signInPath, nil)
}

// within returns an address's path and query if they are the console's, and otherwise Home.
// It writes them anew, since browsers and http.Redirect each read an odd address in their own way.
func within(address string) string {
	u, err := url.Parse(address)
	if err != nil || !strings.HasPrefix(path.Clean(u.Path), Prefix) {
		return Home
	}
	return (&url.URL{Path: path.Clean(u.Path), RawQuery: u.RawQuery}).String()
}
