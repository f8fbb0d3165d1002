// Package jar keeps values in a browser's cookies, where neither a script nor the browser's owner can read or change them.
// So any replica that has the same secret can serve any request.
package jar

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// A browser keeps 4,096 bytes to a cookie, and a provider's token may need more.
const (
	pieceBytes = 3800
	maxPieces  = 3
)

// ErrTooLarge reports a value of more than about 8 KiB.
var ErrTooLarge = errors.New("it is too large for a browser's cookies")

// A Jar holds one value for each browser.
type Jar[Value any] struct {
	name, path string
	lifetime   time.Duration
	seal       cipher.AEAD
}

type content[Value any] struct {
	Value   Value
	Expires time.Time
}

// New returns a jar whose cookies go only to addresses below a path. No jar of another name can read them.
func New[Value any](secret, name, path string, lifetime time.Duration) *Jar[Value] {
	// None of these fails for a key of 32 bytes.
	key, _ := hkdf.Key(sha256.New, []byte(secret), nil, "cookie "+name, 32)
	block, _ := aes.NewCipher(key)
	seal, _ := cipher.NewGCMWithRandomNonce(block)
	return &Jar[Value]{name: name, path: path, lifetime: lifetime, seal: seal}
}

// Put stores a value. If it is secure, the browser sends it only over TLS.
func (j *Jar[Value]) Put(w http.ResponseWriter, value Value, secure bool) error {
	plain, err := json.Marshal(content[Value]{value, time.Now().Add(j.lifetime)})
	if err != nil {
		return err
	}
	sealed := base64.RawURLEncoding.EncodeToString(j.seal.Seal(nil, nil, plain, nil)) //nolint:gosec // The cipher draws its own nonce.
	if len(sealed) > maxPieces*pieceBytes {
		return ErrTooLarge
	}
	j.write(w, sealed, secure)
	return nil
}

// Clear removes the value.
func (j *Jar[Value]) Clear(w http.ResponseWriter) { j.write(w, "", false) }

func (j *Jar[Value]) write(w http.ResponseWriter, sealed string, secure bool) {
	for i := range maxPieces {
		cookie := &http.Cookie{ //nolint:gosec // It is secure wherever the console is served over TLS.
			Name: j.name + strconv.Itoa(i), Value: sealed[:min(len(sealed), pieceBytes)], Path: j.path,
			MaxAge: int(j.lifetime.Seconds()), HttpOnly: true, Secure: secure, SameSite: http.SameSiteLaxMode,
		}
		if sealed = sealed[len(cookie.Value):]; cookie.Value == "" {
			cookie.MaxAge = -1
		}
		http.SetCookie(w, cookie)
	}
}

// Get returns the value, unless there is none, it has expired, or another secret sealed it.
func (j *Jar[Value]) Get(r *http.Request) (none Value, ok bool) {
	var pieces strings.Builder
	for i := range maxPieces {
		if cookie, err := r.Cookie(j.name + strconv.Itoa(i)); err == nil {
			pieces.WriteString(cookie.Value)
		}
	}
	sealed, err := base64.RawURLEncoding.DecodeString(pieces.String())
	if err != nil {
		return none, false
	}
	var kept content[Value]
	plain, err := j.seal.Open(nil, nil, sealed, nil)
	if err != nil || json.Unmarshal(plain, &kept) != nil || time.Now().After(kept.Expires) {
		return none, false
	}
	return kept.Value, true
}
