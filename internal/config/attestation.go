package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

const defaultAttestationTimeout = time.Second

// ErrNoToken reports an attestation command that succeeded, and printed nothing usable.
var ErrNoToken = errors.New("did not print one token of visible ASCII")

// Attestation runs the provider's attestation command, and returns its token. No error repeats any of what it printed.
func (p Provider) Attestation(ctx context.Context) (string, error) {
	printed, err := runForSecret(ctx, p.AttestationCommand, cmp.Or(p.AttestationTimeout, defaultAttestationTimeout))
	if err != nil {
		return "", err
	}
	token := strings.TrimSpace(printed)
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("%s %w", p.AttestationCommand[0], ErrNoToken)
	}
	return token, nil
}
