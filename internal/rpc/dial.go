package rpc

import (
	"fmt"
	"strings"

	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
)

// Dial returns a connection to a service at a PipeAddress, at "HOST:PORT", or at several
// of those with commas between them. Calls take turns among all the addresses that
// are up, of every name. It connects on first use, and again whenever it must.
func (m Mesh) Dial(target string) (*grpc.ClientConn, error) {
	if strings.HasPrefix(target, pipePrefix) {
		return m.dial("passthrough:///"+target, "")
	}
	return m.dial(replicasScheme+":///"+target, "", grpc.WithResolvers(replicas(strings.Split(target, ","))),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`))
}

// A Link is a connection to one member, wherever it is. No other takes its calls.
type Link struct {
	*grpc.ClientConn
	addresses *manual.Resolver
}

// DialMember returns a link whose calls fail, or wait, until it is pointed somewhere.
func (m Mesh) DialMember(id string) (*Link, error) {
	addresses := manual.NewBuilderWithScheme("member")
	addresses.InitialState(resolver.State{})
	conn, err := m.dial("member:///"+id, id, grpc.WithResolvers(addresses))
	return &Link{ClientConn: conn, addresses: addresses}, err
}

// Point sends new calls over a fresh connection to an address. With an empty one, the link rests.
func (l *Link) Point(address string) {
	l.addresses.UpdateState(resolver.State{}) // This forgets earlier failures, and the pause that they earned.
	if address != "" {
		l.addresses.UpdateState(resolver.State{Addresses: []resolver.Address{{Addr: address}}})
		l.Connect()
	}
}

func (m Mesh) dial(target, member string, more ...grpc.DialOption) (*grpc.ClientConn, error) {
	options := append(ClientTuning(),
		grpc.WithAuthority(ServiceName),
		grpc.WithTransportCredentials(m.transport()),
		grpc.WithPerRPCCredentials(pass{token: m.Token, member: member}),
	)
	if m.Pipes != nil {
		options = append(options, grpc.WithContextDialer(m.Pipes.dial))
	}
	if m.Tracing != nil {
		options = append(options, grpc.WithStatsHandler(discreet{otelgrpc.NewClientHandler(m.traceOptions()...)}))
	}
	conn, err := grpc.NewClient(target, append(options, more...)...)
	if err != nil {
		return nil, fmt.Errorf("dial %s: %w", target, err)
	}
	return conn, nil
}
