package console

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/spindle/spindle/frontends/console/internal/view"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A kind of error has a next step. Its cause is in the API's own words.
type kind struct {
	httpStatus  int
	title, next string
}

var kinds = map[codes.Code]kind{
	codes.InvalidArgument:    {http.StatusBadRequest, "That cannot be used", "Correct it and try again."},
	codes.Unauthenticated:    {http.StatusUnauthorized, "Signed out", "Sign in again in another tab, and then try again here."},
	codes.PermissionDenied:   {http.StatusForbidden, "Not allowed", "Ask an admin of your tenant."},
	codes.NotFound:           {http.StatusNotFound, "Not found", "It may have been deleted, or be another tenant's: check the address, and whom you are signed in as."},
	codes.AlreadyExists:      {http.StatusConflict, "That exists already", "Choose another name."},
	codes.FailedPrecondition: {http.StatusConflict, "Not now", "Reload the page to see how things stand."},
	codes.ResourceExhausted:  {http.StatusTooManyRequests, "Over a limit", "Try again later, or ask an operator for a higher limit."},
	codes.Unavailable:        {http.StatusServiceUnavailable, "Spindle is not ready", "Try again in a moment."},
}

var unexpected = kind{http.StatusInternalServerError, "Something went wrong", "Try again, and tell an operator if it lasts."}

// An advised error has a next step of its own.
type advised struct {
	error
	next string
}

func (a advised) GRPCStatus() *status.Status { return status.Convert(a.error) }

func noSuchPage(context.Context, *visit) error {
	return advised{status.Error(codes.NotFound, "the console has no such page"), "Check the address."}
}

// problemOf is the one place where an error is put into words.
func problemOf(err error) (_ view.Problem, httpStatus int) {
	cause := status.Convert(err)
	k, known := kinds[cause.Code()]
	if !known {
		k = unexpected
	}
	if cause.Code() == codes.PermissionDenied && strings.Contains(cause.Message(), "operator") {
		k.next = "Ask an operator of this Spindle."
	}
	if own, is := err.(advised); is { //nolint:errorlint // Nothing wraps one.
		k.next = own.next
	}
	return view.Problem{Title: k.title, Cause: view.Capital(strings.TrimSuffix(cause.Message(), ".") + "."), Next: k.next}, k.httpStatus
}

// refuse answers the script in plain text, and a person with a page.
func (c *console) refuse(ctx context.Context, v *visit, err error) {
	problem, httpStatus := problemOf(err)
	if _, fromAPI := status.FromError(err); !fromAPI {
		c.logger.Error("a page of the console failed", "route", v.Pattern, "error", err)
	}
	if v.byScript() {
		http.Error(v.w, problem.String(), httpStatus)
		return
	}
	if httpStatus == http.StatusUnauthorized && v.Method == http.MethodGet && !strings.HasPrefix(v.URL.Path, signInPath) {
		http.Redirect(v.w, v.Request, signInPath+"?next="+url.QueryEscape(v.URL.RequestURI()), http.StatusSeeOther)
		return
	}
	layout := view.Layout{Title: problem.Title}
	if v.api != nil {
		layout.Identity, _ = v.api.Identity.GetIdentity(ctx, &spindlev1.GetIdentityRequest{}) // Without it, the page has no menu.
	}
	layout.Body, _ = view.Render("problem", problem) // These two take any text.
	page, _ := view.Render("layout", layout)
	v.write(httpStatus, page)
}
