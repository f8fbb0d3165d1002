package binary_test

import (
	"crypto/x509"
	"net"
	"testing"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/rpc/certtest"
)

// certify has a private CA sign a certificate. It returns the flags that serve with it, and the CA's file.
func certify(t *testing.T, user *rig.User, leaf x509.Certificate) (flags []string, authority string) {
	t.Helper()
	ca := certtest.New(t)
	certificate, key := ca.Issue(leaf)
	return []string{"--tls-cert", user.Write("cert.pem", certificate), "--tls-key", user.Write("key.pem", key)}, user.Write("ca.pem", ca.PEM)
}

func startDev(user *rig.User, flags []string) *rig.Process {
	user.Key()
	return user.Start(append([]string{"dev", "--listen", "127.0.0.1:0", "--data-dir", user.Path("data"), "--allow-dir", user.Cwd}, flags...)...)
}

func TestRunTrustsAPrivateCAOnlyWhenTold(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	user.UseModel(commands("echo secure"))
	flags, authority := certify(t, user, x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}})
	address := startDev(user, flags).Await(`ready at (https://\S+)\n`)
	expectOneLine(t, user.Run("run", "--server", address, "task"), 3, "unknown authority", "SSL_CERT_FILE")
	user.Env["SSL_CERT_FILE"] = authority
	expect(t, user.Run("run", "--server", address, "task"), 0, "│ secure")
}

func TestDevStartsWithACertificateForAnotherName(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	flags, _ := certify(t, user, x509.Certificate{DNSNames: []string{"spindle.invalid"}})
	dev := startDev(user, flags)
	port := dev.Await(`ready at https://127.0.0.1:(\d+)\n`)
	dev.Await(`codex --remote wss://spindle.invalid:` + port + ` --remote-auth-token-env SPINDLE_TOKEN\n`)
}
