package bootstrap

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spindle/spindle/internal/keyfile"
)

const (
	// AccountDir is where a pod finds its service account.
	AccountDir = "/var/run/secrets/kubernetes.io/serviceaccount"

	requestTimeout = 30 * time.Second
	maxSecretBytes = 4 << 20
)

// A KubernetesSecret keeps the keys beside whatever else a secret has. The secret must exist,
// so that the right to get and patch that one is all that is needed.
type KubernetesSecret struct {
	name, url, token string
	client           *http.Client
}

// NewKubernetesSecret finds a secret of its own namespace as a pod does: by the API server's variables, and an account's files.
func NewKubernetesSecret(name, accountDir string) (*KubernetesSecret, error) {
	host, port := os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")
	if host == "" || port == "" {
		return nil, errors.New("KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are not set, as they are in a pod")
	}
	namespace, err1 := keyfile.Read(filepath.Join(accountDir, "namespace"))
	token, err2 := keyfile.Read(filepath.Join(accountDir, "token"))
	authority, err3 := os.ReadFile(filepath.Join(accountDir, "ca.crt"))
	if err := cmp.Or(err1, err2, err3); err != nil {
		return nil, fmt.Errorf("read the service account: %w", err)
	}
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM(authority)
	return &KubernetesSecret{
		name: name, token: token,
		url:    fmt.Sprintf("https://%s/api/v1/namespaces/%s/secrets/%s", net.JoinHostPort(host, port), url.PathEscape(namespace), url.PathEscape(name)),
		client: &http.Client{Timeout: requestTimeout, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted}, DisableKeepAlives: true}},
	}, nil
}

// Place implements Safe.
func (s *KubernetesSecret) Place(key Key) string {
	return fmt.Sprintf("%s in the secret %s", key, s.name)
}

type secretObject struct {
	Metadata struct {
		// With it, a patch is refused if the secret has changed since it was read.
		ResourceVersion string `json:"resourceVersion"`
	} `json:"metadata"`
	Data map[Key][]byte `json:"data"`
}

// Update implements Safe.
func (s *KubernetesSecret) Update(ctx context.Context, change func(map[Key]string) (map[Key]string, error)) error {
	secret, err := s.call(ctx, http.MethodGet, nil)
	if err != nil {
		return fmt.Errorf("read the secret %s: %w", s.name, err)
	}
	kept := map[Key]string{}
	for _, key := range Keys {
		kept[key] = strings.TrimSpace(string(secret.Data[key]))
	}
	made, err := change(kept)
	if err != nil || len(made) == 0 {
		return err
	}
	secret.Data = map[Key][]byte{}
	for key, value := range made {
		secret.Data[key] = []byte(value)
	}
	patch, err := json.Marshal(secret)
	if err == nil {
		_, err = s.call(ctx, http.MethodPatch, patch)
	}
	if err != nil {
		return fmt.Errorf("write the secret %s: %w", s.name, err)
	}
	return nil
}

func (s *KubernetesSecret) call(ctx context.Context, method string, body []byte) (secret secretObject, _ error) {
	request, err := http.NewRequestWithContext(ctx, method, s.url, bytes.NewReader(body))
	if err != nil {
		return secret, err
	}
	request.Header.Set("Authorization", "Bearer "+s.token)
	request.Header.Set("Content-Type", "application/merge-patch+json")
	response, err := s.client.Do(request)
	if err != nil {
		return secret, err
	}
	defer response.Body.Close()
	answer := json.NewDecoder(io.LimitReader(response.Body, maxSecretBytes))
	if response.StatusCode == http.StatusOK {
		err := answer.Decode(&secret)
		return secret, err
	}
	var refusal struct {
		Message string `json:"message"`
	}
	_ = answer.Decode(&refusal) // The status will do.
	return secret, errors.New(cmp.Or(refusal.Message, response.Status))
}
