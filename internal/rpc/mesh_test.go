package rpc_test

import (
	"context"
	"crypto/x509"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/spindle/spindle/internal/rpc"
	"github.com/spindle/spindle/internal/rpc/certtest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serve(t *testing.T, server *grpc.Server) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func ping(t *testing.T, conn grpc.ClientConnInterface) error {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	_, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{})
	return err
}

func dial(t *testing.T, mesh rpc.Mesh, target string) *grpc.ClientConn {
	conn, err := mesh.Dial(target)
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func TestMutualTLSTakesOnlyTheSharedNameFromTheAuthorityAndFollowsRenewals(t *testing.T) {
	install := func(dir string, issuer, trusted *certtest.Authority, name string) {
		certificate, key := issuer.Issue(x509.Certificate{DNSNames: []string{name}})
		for file, data := range map[string]string{"cert": certificate, "key": key, "ca": trusted.PEM} {
			check(t, os.WriteFile(filepath.Join(dir, file), []byte(data), 0o600))
		}
	}
	ours, theirs := certtest.New(t), certtest.New(t)
	join := func() (rpc.Mesh, string) {
		dir := t.TempDir()
		install(dir, ours, ours, rpc.ServiceName)
		own, err := rpc.LoadCertificate(filepath.Join(dir, "cert"), filepath.Join(dir, "key"))
		check(t, err)
		mutual, err := rpc.Mutual(own, filepath.Join(dir, "ca"))
		check(t, err)
		return rpc.Mesh{TLS: mutual}, dir
	}
	server, serverDir := join()
	client, clientDir := join()
	address := serve(t, server.NewServer())
	expect := func(what string, mesh rpc.Mesh, admitted bool) {
		if err := ping(t, dial(t, mesh, address)); (err == nil) != admitted {
			t.Errorf("%s: %v", what, err)
		}
	}
	expect("a service", client, true)
	expect("a client without TLS", rpc.Mesh{}, false)
	install(clientDir, ours, ours, "other")
	expect("a client with another name", client, false)
	install(clientDir, theirs, ours, rpc.ServiceName)
	expect("a client from another authority", client, false)
	install(clientDir, ours, theirs, rpc.ServiceName)
	expect("a server from another authority", client, false)
	install(clientDir, theirs, theirs, rpc.ServiceName)
	install(serverDir, theirs, theirs, rpc.ServiceName)
	expect("both after a renewal", client, true)
	check(t, os.Remove(filepath.Join(serverDir, "key")))
	expect("a server in mid-renewal", client, true)
}

func TestALinkReachesOnlyItsMember(t *testing.T) {
	link, err := rpc.Mesh{}.DialMember("one")
	check(t, err)
	defer link.Close()
	link.Point(serve(t, rpc.Mesh{}.NewMemberServer("two")))
	if err := ping(t, link); !rpc.IsMisdirected(err) {
		t.Errorf("another member answered with %v", err)
	}
	link.Point(serve(t, rpc.Mesh{}.NewMemberServer("one")))
	check(t, ping(t, link))
}

func TestHedgedCallsPassOverAFrozenReplica(t *testing.T) {
	frozen := rpc.Mesh{}.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, _ any, _ *grpc.UnaryServerInfo, _ grpc.UnaryHandler) (any, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}))
	replicas := rpc.Hedged(dial(t, rpc.Mesh{}, serve(t, frozen)+", "+serve(t, rpc.Mesh{}.NewServer())))
	for range 4 {
		check(t, ping(t, replicas))
	}
}
