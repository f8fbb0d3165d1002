package codex_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/spindle/spindle/internal/scripted"
)

func TestStockExec(t *testing.T) {
	w := newWorld(t)
	url := w.relay().url
	w.script("write", scripted.Reply{scripted.Command("echo kept > note")}, scripted.Reply{scripted.Text("Written.")})
	w.script("read", scripted.Reply{scripted.Command("cat note")})
	w.script("escalate", escalated("echo ran"))
	w.script("fail", scripted.Reply{scripted.Fail(400, "invalid_prompt", "That is not allowed.")})

	first := w.exec(url, "--json", "write")
	equal(t, "the exit code", first.Code, 0)
	contains(t, "the events", first.String(), `"text":"Written."`)
	thread := gjson.Get(first.Stdout, "thread_id").Str

	resumed := w.exec(url, "-c", "model_reasoning_effort=high", "resume", thread, "read")
	contains(t, "the resumed run", resumed.Stdout, "Output:\nkept\n")
	equal(t, "the effort", w.lastRequest("read").Field("reasoning").Get("effort").Str, "high")

	declined := w.exec(url, "--json", "escalate")
	contains(t, "the unattended run", declined.String(), `"status":"declined"`)

	failed := w.exec(url, "fail")
	equal(t, "the failure's exit code", failed.Code, 1)
	contains(t, "the failure", failed.Stderr, "That is not allowed.")

	w.Env["SPINDLE_TOKEN"] = "wrong"
	contains(t, "the run with a wrong key", w.exec("ws://"+w.dev.Address, "hello").Stderr, "401")
}

func TestStockExecOverTLS(t *testing.T) {
	w := newStoppedWorld(t)
	authority, certificate, key := issueCertificate(t)
	w.Key()
	address := w.Start("dev", "--listen", "127.0.0.1:0", "--data-dir", w.Path("data"),
		"--tls-cert", w.Write("cert.pem", certificate), "--tls-key", w.Write("key.pem", key)).Await(`ready at https://(\S+)\n`)
	equal(t, "the exit code without the authority", w.exec("wss://"+address, "hello").Code, 1)
	w.Env["SSL_CERT_FILE"] = w.Write("authority.pem", authority)
	equal(t, "the answer", w.exec("wss://"+address, "hello").Stdout, "Heard: hello\n")
}

// issueCertificate returns, in PEM, a private authority and what it issues for 127.0.0.1.
func issueCertificate(t *testing.T) (authority, certificate, key string) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	encode := func(kind string, der []byte, err error) string {
		must(t, err)
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	from, until := time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	root := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Test authority"}, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	sign := func(subject *x509.Certificate) string {
		der, err := x509.CreateCertificate(rand.Reader, subject, root, private.Public(), private)
		return encode("CERTIFICATE", der, err)
	}
	leaf := &x509.Certificate{Subject: pkix.Name{CommonName: "Spindle"}, NotBefore: from, NotAfter: until, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, err := x509.MarshalPKCS8PrivateKey(private)
	return sign(root), sign(leaf), encode("PRIVATE KEY", der, err)
}
