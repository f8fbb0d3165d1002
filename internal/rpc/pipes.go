package rpc

import (
	"context"
	"fmt"
	"net"
	"strings"

	"google.golang.org/grpc/test/bufconn"
)

const (
	pipePrefix      = "pipe:"
	pipeBufferBytes = 256 << 10
)

// Pipes join services that share a process, by their names. A call through one is gRPC like any other, less its system calls.
type Pipes map[string]*bufconn.Listener

// NewPipes returns a pipe for each name.
func NewPipes(names ...string) Pipes {
	pipes := Pipes{}
	for _, name := range names {
		pipes[name] = bufconn.Listen(pipeBufferBytes)
	}
	return pipes
}

// PipeAddress is where a Mesh that has a pipe of that name reaches it.
func PipeAddress(name string) string { return pipePrefix + name }

func (p Pipes) dial(ctx context.Context, address string) (net.Conn, error) {
	pipe := p[strings.TrimPrefix(address, pipePrefix)]
	if pipe == nil {
		return nil, fmt.Errorf("%s is not a service of this process", address)
	}
	return pipe.DialContext(ctx)
}
