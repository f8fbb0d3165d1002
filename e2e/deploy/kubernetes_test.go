//go:build conda

package deploy_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"syscall"
	"testing"

	"github.com/spindle/spindle/e2e/deploy/loopback"
	"github.com/spindle/spindle/e2e/rig"
)

// startKubernetes runs an API server and its etcd, with no node, and makes it the user's cluster.
func startKubernetes(t *testing.T, user *rig.User) (host string) {
	t.Helper()
	host, token := loopback.NewNetwork().Host(), rand.Text()
	etcd, peer := "http://"+host+":12379", "http://"+host+":12380"
	rig.Start(t, user.Command("etcd", "--data-dir", user.Path("etcd"), "--listen-client-urls", etcd, "--advertise-client-urls", etcd,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer))

	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	keyFile := user.Write("accounts.pem", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	server := rig.Start(t, user.Command("kube-apiserver", "--etcd-servers", etcd,
		"--bind-address", host, "--advertise-address", host, "--secure-port", "16443", "--cert-dir", user.Path("certificates"),
		"--endpoint-reconciler-type", "none", "--service-cluster-ip-range", "10.0.0.0/24",
		"--service-account-issuer", "spindle-test", "--service-account-key-file", keyFile, "--service-account-signing-key-file", keyFile,
		"--token-auth-file", user.Write("tokens.csv", token+",admin,admin,system:masters\n"),
		"--authorization-mode", "RBAC",
		// No controller runs, which would make each namespace's default account.
		"--disable-admission-plugins", "ServiceAccount"))
	t.Cleanup(func() { server.Signal(syscall.SIGKILL) })

	user.Env["KUBECONFIG"] = user.Write("kubeconfig", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: test,
clusters: [{name: test, cluster: {server: "https://%s:16443", certificate-authority: %q}}],
users: [{name: test, user: {token: %q}}],
contexts: [{name: test, context: {cluster: test, user: test}}]}`, host, user.Path("certificates/apiserver.crt"), token))
	eventually(t, func() error { return user.Command("kubectl", "get", "--raw", "/readyz").Run() })
	return host
}
