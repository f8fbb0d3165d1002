package config

import (
	"fmt"
	"strings"
	"time"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// The values of Provider.WireAPI.
const (
	WireResponses = "responses"
	WireChat      = "chat"
	WireMessages  = "messages"
	WireScripted  = "scripted"
)

// The values of Provider.OnCutPrompt.
const (
	CutFails   = "fail"
	CutWarns   = "warn"
	CutIgnored = "ignore"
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
	// Gateway is set if it may serve other makers' models, under names such as "openai/gpt-oss-20b".
	Gateway bool

	// The key comes from a variable, a file or a command's output. With none of them, no key is sent.
	EnvKey     string
	KeyFile    string
	KeyCommand []string
	// KeyCommandTTL is how long a command's key is used. If it is zero, each request runs the command.
	KeyCommandTTL time.Duration
	// KeyHeader carries the key, in place of the wire format's own header.
	KeyHeader string
	// AttestationCommand, if set, prints a token for each request. A zero AttestationTimeout means its default.
	AttestationCommand []string
	AttestationTimeout time.Duration

	// A nil or zero limit means its default.
	RequestMaxRetries *int
	StreamMaxRetries  *int
	StreamIdleTimeout time.Duration
	// MaxConcurrentRequests is for the whole cluster. Zero is any number.
	MaxConcurrentRequests int

	HTTPHeaders map[string]string
	// EnvHTTPHeaders maps headers to variables. A header whose variable is empty is not sent.
	EnvHTTPHeaders map[string]string
	QueryParams    map[string]string

	// WebSockets and RemoteCompaction are for WireResponses only.
	WebSockets       bool
	RemoteCompaction bool
	// WebSearch is whether it has a search of its own. It is not for WireChat.
	WebSearch bool
	// ImageModel is its model that draws, through OpenAI's Images API, if it has one.
	ImageModel string
	// OnCutPrompt says what to do if the server reads only a part of a prompt. If
	// it is empty, that is CutFails for WireChat and CutWarns for the others.
	OnCutPrompt string

	// RefreshModels allows asking the provider for its list of models.
	RefreshModels bool
	// Models adds to the catalog and corrects it, by name.
	Models map[string]Model

	// Script is the path of a scripted provider's script.
	Script string
	// ScriptText is the script itself, in place of a file: Script then only names
	// it in messages. With neither, the model echoes.
	ScriptText string
}

// A Model is what someone says of a model. A zero or nil field says nothing.
type Model struct {
	DisplayName string
	// These count tokens.
	ContextWindow, AutoCompactTokens, MaxOutputTokens int64

	// ReasoningEfforts is empty, and not nil, for a model that takes none.
	ReasoningEfforts       []string
	DefaultReasoningEffort string

	AcceptsImages, FreeformTools, ToolNamespaces, ParallelToolCalls *bool
	ResponsesLite, ThinkingBudget, Hidden                           *bool

	ToolMode spindlev1.ToolMode

	// MaxConcurrentRequests holds beside the provider's.
	MaxConcurrentRequests int

	Prices *Prices
	// FallbackModel stands in during an outage. FallbackProvider defaults to the model's own.
	FallbackProvider, FallbackModel string
}

// Prices are in US dollars for a million tokens. A nil one is the same as Input.
type Prices struct {
	Input, Output           float64
	CachedInput, CacheWrite *float64
}

// Label returns what messages call the provider that has this id.
func (p Provider) Label(id string) string {
	if p.Name != "" {
		id = p.Name
	}
	return fmt.Sprintf("model provider %q", id)
}

// Resolve says who serves a model that is asked of a provider, and under what name. A name of the
// form PROVIDER/NAME chooses its own, unless the provider that was asked may mean something by it.
func Resolve(providers map[string]Provider, provider, model string) (id, name string) {
	id, name, _ = strings.Cut(model, "/")
	_, isProvider := providers[id]
	_, isListed := providers[provider].Models[model]
	isMaker := id == OpenAI || id == Anthropic
	switch {
	case name == "" || !isProvider || isListed || isMaker && providers[provider].Gateway:
		return provider, model
	case id == OpenRouter && !strings.Contains(name, "/"):
		// All of OpenRouter's names have a maker, and it is the maker of some: "openrouter/auto".
		return id, model
	}
	return id, name
}
