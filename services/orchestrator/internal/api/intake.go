package api

import (
	"bytes"
	"encoding/binary"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

const (
	// A request takes about three times its size in memory. These bound those in progress on a node.
	maxTenantIntakeBytes = maxRequestBytes + 160<<20
	maxIntakeBytes       = 2 * maxTenantIntakeBytes
	// freeRequestBytes is the size up to which a request is not counted, and so never refused for another's sake.
	freeRequestBytes = 64 << 10
	grpcPrefixBytes  = 5
)

// An intake counts the bytes of the requests in progress. Its zero value has none.
type intake struct {
	mu       sync.Mutex
	total    int64
	byTenant map[uuid.UUID]int64
}

// admit makes room for a request before its body is read, and holds the body to that room.
func (in *intake) admit(tenant uuid.UUID, r *http.Request) (done func(), _ error) {
	size := boundBody(r)
	if size <= freeRequestBytes {
		return func() {}, nil
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.total+size > maxIntakeBytes || in.byTenant[tenant]+size > maxTenantIntakeBytes {
		return nil, fault.Later(time.Second, "too many large requests are in progress: try again")
	}
	in.add(tenant, size)
	return func() {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.add(tenant, -size)
	}, nil
}

func (in *intake) add(tenant uuid.UUID, size int64) {
	if in.byTenant == nil {
		in.byTenant = map[uuid.UUID]int64{}
	}
	in.total += size
	if in.byTenant[tenant] += size; in.byTenant[tenant] == 0 {
		delete(in.byTenant, tenant)
	}
}

// boundBody returns the most that a request's message can come to. Whoever reads the body next meets any error again.
func boundBody(r *http.Request) int64 {
	peek := func(count int64) []byte {
		start, _ := io.ReadAll(io.LimitReader(r.Body, count))
		r.Body = readCloser{io.MultiReader(bytes.NewReader(start), r.Body), r.Body}
		return start
	}
	switch {
	case strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc"):
		if encoding := r.Header.Get("Grpc-Encoding"); encoding != "" && encoding != "identity" {
			r.Body = readCloser{io.LimitReader(r.Body, maxRequestBytes+grpcPrefixBytes), r.Body}
			return maxRequestBytes
		}
		var size int64
		if prefix := peek(grpcPrefixBytes); len(prefix) == grpcPrefixBytes {
			size = min(int64(binary.BigEndian.Uint32(prefix[1:])), maxRequestBytes)
		}
		// Only reflection takes a second message, and its are small.
		r.Body = readCloser{io.LimitReader(r.Body, size+freeRequestBytes), r.Body}
		return size
	case r.Header.Get("Content-Encoding") != "":
		return maxRequestBytes
	case r.ContentLength >= 0:
		return min(r.ContentLength, maxRequestBytes)
	case len(peek(freeRequestBytes+1)) <= freeRequestBytes:
		return 0
	}
	return maxRequestBytes
}

type readCloser struct {
	io.Reader
	io.Closer
}
