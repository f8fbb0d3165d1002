package egress

import (
	"cmp"
	"compress/zlib"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/spindle/spindle/internal/secret"
)

// A scrubber keeps values out of all that a response gives its client: each header, the body, and the trailer.
type scrubber struct {
	http.ResponseWriter
	masker *masker
	// held is the end of the body so far, in which a value may have begun.
	held []byte
	// owed is how much of held is the rest of a value that began before it.
	owed int
}

// scrubber masks the tenant's values before it looks for the thread's. A member
// chooses those, and could otherwise see whether one matches the start of the tenant's.
func (m *masks) scrubber(w http.ResponseWriter, secrets secret.Set) *scrubber {
	if threads := secrets.Where(func(s *secret.Secret) bool { return s.GetThreadId() != "" }); len(threads) > 0 {
		w = &scrubber{ResponseWriter: w, masker: m.of(threads)}
	}
	return &scrubber{ResponseWriter: w, masker: m.of(secrets.Where(func(s *secret.Secret) bool { return s.GetThreadId() == "" }))}
}

func (s *scrubber) Unwrap() http.ResponseWriter { return s.ResponseWriter }

func (s *scrubber) WriteHeader(status int) {
	s.scrubHeader()
	s.ResponseWriter.WriteHeader(status)
}

func (s *scrubber) scrubHeader() {
	for name, values := range s.Header() {
		for i, value := range values {
			values[i] = s.masker.maskString(value)
		}
		if s.inName(name) || name == "Trailer" && s.inName(strings.Join(values, ",")) {
			delete(s.Header(), name)
		}
	}
}

// inName ignores case, which a header's name does not keep.
func (s *scrubber) inName(name string) bool {
	for _, spelling := range s.masker.spellings {
		if len(spelling) <= len(name) && strings.Contains(strings.ToLower(name), strings.ToLower(spelling)) {
			return true
		}
	}
	return false
}

func (s *scrubber) Write(p []byte) (int, error) {
	s.held = append(s.held, p...)
	n := s.masker.settled(s.held)
	s.owed = overwrite(s.held[:n], s.found())
	_, err := s.ResponseWriter.Write(s.held[:n]) //nolint:gosec // A proxy passes bodies on.
	s.held = append(s.held[:0], s.held[n:]...)
	return len(p), err
}

func (s *scrubber) found() []span { return append(s.masker.find(s.held), span{0, s.owed}) }

// finish follows a body that is whole. What is held of one that broke off is never sent.
func (s *scrubber) finish() {
	s.scrubHeader()
	if len(s.held) > 0 {
		overwrite(s.held, s.found())
		_, _ = s.ResponseWriter.Write(s.held) //nolint:gosec // A proxy passes bodies on. Nothing follows that could depend on its error.
	}
	if next, chained := s.ResponseWriter.(*scrubber); chained {
		next.finish()
	}
}

// acceptReadable asks only for what decode can read. A part of a compressed body is not.
func acceptReadable(request http.Header) {
	encoding := "identity"
	if strings.Contains(request.Get("Accept-Encoding"), "gzip") && request.Get("Range") == "" {
		encoding = "gzip"
	}
	request.Set("Accept-Encoding", encoding)
}

// decode gives a response its plain body, whatever was asked for.
func decode(response *http.Response) (err error) {
	var plain io.Reader
	switch encoding := strings.ToLower(strings.Join(response.Header.Values("Content-Encoding"), ",")); {
	case response.Body == http.NoBody || cmp.Or(encoding, "identity") == "identity":
		return nil
	case encoding == "gzip" || encoding == "x-gzip":
		plain, err = gzip.NewReader(response.Body)
	case encoding == "deflate":
		plain, err = zlib.NewReader(response.Body)
	default:
		err = errors.New("its answer is in an encoding that was not asked for, and cannot be checked for secrets")
	}
	if err != nil {
		return err
	}
	response.Header.Del("Content-Encoding")
	response.Header.Del("Content-Length")
	response.ContentLength, response.Body = -1, struct {
		io.Reader
		io.Closer
	}{plain, response.Body}
	return nil
}

// Mask overwrites the values of secrets, and some tokens, in a whole message, for a request that the executor
// itself has made for a tenant. Like a scrubber, it looks for the tenant's first.
func Mask(data []byte, secrets secret.Set, tokens ...string) {
	var tenants, others []string
	for _, s := range secrets {
		value, _ := s.Value() // One that is unreadable has not been sent.
		if s.GetThreadId() == "" {
			tenants = append(tenants, spellings(value)...)
		} else {
			others = append(others, spellings(value)...)
		}
	}
	for _, token := range tokens {
		others = append(others, spellings(token)...)
	}
	newMasker(tenants...).mask(data)
	newMasker(others...).mask(data)
}
