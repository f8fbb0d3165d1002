package config

import (
	"fmt"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// The values of Provider.WireAPI.
const (
	WireResponses = "responses"
	WireScripted  = "scripted"
)

// What a Provider's unset limits mean.
const (
	DefaultRequestMaxRetries = 4
	DefaultStreamMaxRetries  = 5
	DefaultStreamIdleTimeout = 5 * time.Minute
)

// A Provider serves models. Only BaseURL must be set, and a scripted provider has none.
type Provider struct {
	// Name is what messages call the provider, in place of its id.
	Name    string
	BaseURL string
	// WireAPI is WireResponses if empty.
	WireAPI string
	// EnvKey names the variable that holds the key. If it is empty, no key is sent.
	EnvKey string

	// A nil or zero limit means its default.
	RequestMaxRetries *int
	StreamMaxRetries  *int
	StreamIdleTimeout time.Duration

	HTTPHeaders map[string]string
	// EnvHTTPHeaders maps headers to variables. A header whose variable is empty is not sent.
	EnvHTTPHeaders map[string]string
	QueryParams    map[string]string

	// Script is the path of a scripted provider's script.
	Script string
	// ScriptText is the script itself, in place of a file: Script then only names
	// it in messages. With neither, the model echoes.
	ScriptText string
}

// Label returns what messages call the provider that has this id.
func (p Provider) Label(id string) string {
	if p.Name != "" {
		id = p.Name
	}
	return fmt.Sprintf("model provider %q", id)
}

// Key returns the key of the provider that has this id, or "" if it takes none.
func (p Provider) Key(id string, getenv func(string) string) (string, error) {
	if p.EnvKey == "" {
		return "", nil
	}
	switch key := strings.TrimSpace(getenv(p.EnvKey)); {
	case key == "":
		return "", fmt.Errorf("%s is not set: set it to your API key for %s", p.EnvKey, p.Label(id))
	case !httpguts.ValidHeaderFieldValue(key):
		return "", fmt.Errorf("%s has a line break or a control character in it: set it to your API key for %s", p.EnvKey, p.Label(id))
	default:
		return key, nil
	}
}
