package secret

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/spindle/spindle/internal/outbound"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	// MaxValueBytes is what common servers take in one header.
	MaxValueBytes = 8 << 10
	// minValueBytes keeps a value from turning up by chance in a download, where it would be masked.
	minValueBytes = 8
)

// reservedNames are the variables without which commands do not work.
var reservedNames = []string{"PATH", "HOME", "SHELL", "USER", "PWD", "TMPDIR", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"}

// Check says what is wrong with a secret that has passed its message's own rules. It never quotes the value.
func Check(s *spindlev1.Secret, value string) error {
	switch use := s.GetUse(); {
	case len(value) > MaxValueBytes:
		return fmt.Errorf("a secret's value may have %d bytes", MaxValueBytes)
	case strings.ContainsFunc(value, unicode.IsControl) || strings.TrimSpace(value) != value:
		return errors.New("a secret's value goes in a header, so it is one line, with no space at either end")
	case use.GetHosts() != nil:
		return checkForHosts(s, value)
	case use.GetProvider() == nil:
		return errors.New("a new secret needs a use: its hosts, or a provider")
	case s.GetThreadId() != "":
		return errors.New("a provider's key is for the whole tenant, and cannot belong to a thread")
	case use.GetProvider().GetOwn() != nil:
		return checkOwnProvider(use.GetProvider().GetOwn())
	case value == "":
		return errors.New("the key is empty")
	}
	return nil
}

func checkForHosts(s *spindlev1.Secret, value string) error {
	credential := s.GetUse().GetHosts()
	switch {
	case len(value) < minValueBytes:
		return fmt.Errorf("a secret for hosts needs a value of at least %d bytes", minValueBytes)
	case slices.Contains(reservedNames, strings.ToUpper(s.GetName())):
		return fmt.Errorf("commands need the variable %s for themselves: give the secret another name", s.GetName())
	case s.GetThreadId() != "" && len(credential.GetAgents()) > 0:
		return errors.New("a thread's own secret names no agents")
	}
	hosts, err := outbound.ParseHosts(credential.GetHosts())
	if err == nil && hosts.SpansOwners() {
		err = errors.New("a secret's hosts cannot be a pattern such as * or *.com, under which anyone can have a name")
	}
	if err == nil && credential.GetOauthTokenUrl() != "" {
		err = checkTokenURL(credential.GetOauthTokenUrl(), hosts)
	}
	return err
}

func checkTokenURL(given string, hosts outbound.Hosts) error {
	address, err := url.Parse(given)
	if err != nil || address.User != nil {
		return errors.New("oauth_token_url must be a URL with no name or password")
	}
	target, err := outbound.TargetOf(address)
	if err != nil {
		return fmt.Errorf("oauth_token_url: %w", err)
	} else if !hosts.HasOnWeb(target) {
		return fmt.Errorf("oauth_token_url is at %s, which is not among the secret's hosts", target)
	}
	return nil
}

func checkOwnProvider(own *spindlev1.OwnProvider) error {
	if own.GetWebsockets() && cmp.Or(own.GetWireApi(), "responses") != "responses" {
		return errors.New("only the responses API has WebSockets")
	}
	address, err := url.Parse(own.GetBaseUrl())
	if err != nil {
		return errors.New("base_url is not a URL") // The parser's error would quote it.
	}
	if _, err := outbound.TargetOf(address); err != nil {
		return fmt.Errorf("base_url: %w", err)
	}
	query := address.Query()
	if query.Del("api-version"); address.User != nil || len(query) > 0 {
		return errors.New("base_url is shown to the tenant's viewers, so it can have no password, and no query but api-version")
	}
	return nil
}
