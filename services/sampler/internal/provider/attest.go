package provider

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/spindle/spindle/internal/config"
)

const attestationHeader = "X-Oai-Attestation"

// The statuses of an attestation, as Codex sends them.
const (
	attested             = 0
	attestationTimedOut  = 1
	attestationFailed    = 2
	attestationMalformed = 4
)

type attestation struct {
	Version int    `json:"v"`
	Status  int    `json:"s"`
	Token   string `json:"t,omitempty"`
}

// attest adds a fresh attestation to the header of a request or a handshake, if the operator has a command for that.
// One that cannot be had is reported as such, and the provider decides what follows.
func (a *attempt) attest(ctx context.Context, header http.Header) {
	if len(a.settings.AttestationCommand) == 0 {
		return
	}
	token, err := a.settings.Attestation(ctx)
	given := attestation{Version: 1, Status: attested, Token: token}
	switch {
	case errors.Is(err, config.ErrTooSlow):
		given.Status = attestationTimedOut
	case errors.Is(err, config.ErrNoToken):
		given.Status = attestationMalformed
	case err != nil:
		given.Status = attestationFailed
	}
	if err != nil && ctx.Err() == nil {
		a.logger.WarnContext(ctx, "a request goes without an attestation", "provider", a.id, "error", err)
	}
	encoded, _ := json.Marshal(given) // Numbers and a string.
	header.Set(attestationHeader, string(encoded))
	a.secrets = append(a.secrets, token)
}
