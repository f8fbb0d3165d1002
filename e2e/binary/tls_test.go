package binary_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"testing"
	"time"

	"github.com/spindle/spindle/e2e/rig"
)

// certify has a private CA sign a certificate. It returns the flags that serve with it, and the CA's file.
func certify(t *testing.T, user *rig.User, leaf x509.Certificate) (flags []string, authority string) {
	t.Helper()
	write := func(name, kind string, der []byte, err error) string {
		must(t, err)
		return user.Write(name, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	caPublic, caKey, err := ed25519.GenerateKey(nil)
	must(t, err)
	public, key, err := ed25519.GenerateKey(nil)
	must(t, err)
	leaf.NotAfter = time.Now().Add(time.Hour)
	ca := &x509.Certificate{Subject: pkix.Name{CommonName: "Private CA"}, NotAfter: leaf.NotAfter, IsCA: true, BasicConstraintsValid: true}
	der, err := x509.CreateCertificate(rand.Reader, ca, ca, caPublic, caKey)
	authority = write("ca.pem", "CERTIFICATE", der, err)
	der, err = x509.CreateCertificate(rand.Reader, &leaf, ca, public, caKey)
	flags = []string{"--tls-cert", write("cert.pem", "CERTIFICATE", der, err)}
	der, err = x509.MarshalPKCS8PrivateKey(key)
	return append(flags, "--tls-key", write("key.pem", "PRIVATE KEY", der, err)), authority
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
