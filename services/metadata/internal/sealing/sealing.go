// Package sealing encrypts values at rest, under keys that can be rotated.
package sealing

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	minKeyChars = 32
	cipherBytes = 32
	idBytes     = 6
)

var (
	// ErrNoKey means that there is nothing to encrypt with.
	ErrNoKey = errors.New("secrets cannot be stored until the operator gives the metadata service a SPINDLE_ENCRYPTION_KEY")
	// ErrUnreadable means that a value's key is lost, or that it or its label has been altered.
	ErrUnreadable = errors.New("it cannot be decrypted")
)

// A Ring is keys, of which the first encrypts. The zero value has none.
type Ring struct {
	ids     []string
	ciphers map[string]cipher.AEAD
}

// Parse reads random strings with commas between them. No error quotes one.
func Parse(keys string) (Ring, error) {
	ring := Ring{ciphers: map[string]cipher.AEAD{}}
	if strings.TrimSpace(keys) == "" {
		return ring, nil
	}
	for i, key := range strings.Split(keys, ",") {
		if key = strings.TrimSpace(key); len(key) < minKeyChars {
			return Ring{}, fmt.Errorf("key %d of SPINDLE_ENCRYPTION_KEY has fewer than %d characters: make one with `openssl rand -hex 32`", i+1, minKeyChars)
		}
		if err := ring.add(key); err != nil {
			return Ring{}, err
		}
	}
	return ring, nil
}

func (r *Ring) add(key string) error {
	derived, err := hkdf.Key(sha256.New, []byte(key), nil, "spindle secrets", cipherBytes+idBytes)
	if err != nil {
		return err
	}
	block, err := aes.NewCipher(derived[:cipherBytes])
	if err != nil {
		return err
	}
	id := hex.EncodeToString(derived[cipherBytes:])
	if !slices.Contains(r.ids, id) {
		r.ids = append(r.ids, id)
	}
	r.ciphers[id], err = cipher.NewGCMWithRandomNonce(block)
	return err
}

// IDs names the keys in their order. An id tells nothing of its key.
func (r Ring) IDs() []string { return r.ids }

// Seal encrypts a value, which only the same label will open.
func (r Ring) Seal(value string, label []byte) (keyID string, sealed []byte, _ error) {
	if len(r.ids) == 0 {
		return "", nil, ErrNoKey
	}
	return r.ids[0], r.ciphers[r.ids[0]].Seal(nil, nil, []byte(value), label), nil //nolint:gosec // This AEAD draws its own nonce.
}

// Open decrypts what Seal gave.
func (r Ring) Open(keyID string, sealed, label []byte) (string, error) {
	if aead := r.ciphers[keyID]; aead != nil {
		if value, err := aead.Open(nil, nil, sealed, label); err == nil {
			return string(value), nil
		}
	}
	return "", ErrUnreadable
}
