package egress

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
)

const (
	// bundleFile has all the authorities, for programs that take one list. addedFile has those that a system lacks.
	bundleFile = "ca-bundle.pem"
	addedFile  = "ca-added.pem"
	// javaFile has all of them too.
	javaFile = "ca-bundle.jks"

	certificateBlock = "CERTIFICATE"
)

// trustVariables work in any image, since they need nothing of its /etc.
// They cost some programs time, so a sandbox has them only if it needs them.
var trustVariables = map[string]string{
	"SSL_CERT_FILE":       Dir + "/" + bundleFile, // OpenSSL, Go, Python, Ruby and uv
	"CURL_CA_BUNDLE":      Dir + "/" + bundleFile,
	"GIT_SSL_CAINFO":      Dir + "/" + bundleFile,
	"REQUESTS_CA_BUNDLE":  Dir + "/" + bundleFile, // conda too
	"PIP_CERT":            Dir + "/" + bundleFile,
	"CARGO_HTTP_CAINFO":   Dir + "/" + bundleFile,
	"npm_config_cafile":   Dir + "/" + bundleFile, // A cafile in its own settings would hide what Node is given.
	"AWS_CA_BUNDLE":       Dir + "/" + bundleFile,
	"NODE_EXTRA_CA_CERTS": Dir + "/" + addedFile,
	"DENO_CERT":           Dir + "/" + addedFile,
}

// systemBundles are where distributions keep their authorities.
var systemBundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}

// Defaults returns the variables that Java needs, which reads neither HTTPS_PROXY nor a PEM file.
// Each Java program prints them as it starts, so a sandbox that can reach no host has none.
func (p *Proxy) Defaults(local ...string) map[string]string {
	if !p.opensAny {
		return nil
	}
	const options = "-Djavax.net.ssl.trustStore=" + Dir + "/" + javaFile + " -Dhttp.nonProxyHosts=%[1]s" +
		" -Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort=%[2]d -Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort=%[2]d"
	return map[string]string{"JAVA_TOOL_OPTIONS": fmt.Sprintf(options, strings.Join(local, "|"), Port)}
}

func trustFiles(added []*x509.Certificate) (map[string][]byte, error) {
	all := append(systemAuthorities(), added...)
	forJava, err := inJKS(all)
	return map[string][]byte{addedFile: inPEM(added), bundleFile: inPEM(all), javaFile: forJava}, err
}

// inJKS returns the kind of trust store that every version of Java reads, under the customary password.
func inJKS(certificates []*x509.Certificate) ([]byte, error) {
	store := keystore.New()
	for i, certificate := range certificates {
		entry := keystore.TrustedCertificateEntry{Certificate: keystore.Certificate{Type: "X.509", Content: certificate.Raw}}
		if err := store.SetTrustedCertificateEntry(strconv.Itoa(i), entry); err != nil {
			return nil, err
		}
	}
	var encoded bytes.Buffer
	err := store.Store(&encoded, []byte("changeit"))
	return encoded.Bytes(), err
}

func inPEM(certificates []*x509.Certificate) (encoded []byte) {
	for _, certificate := range certificates {
		encoded = append(encoded, pem.EncodeToMemory(&pem.Block{Type: certificateBlock, Bytes: certificate.Raw})...)
	}
	return encoded
}

// systemAuthorities takes nothing but certificates, since SSL_CERT_FILE may name a file that also has a key.
// It does not parse them, which would slow each start and lose any that Go is stricter about than other programs.
func systemAuthorities() (found []*x509.Certificate) {
	for _, path := range append([]string{os.Getenv("SSL_CERT_FILE")}, systemBundles...) {
		if data, err := os.ReadFile(path); err == nil {
			for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
				if block.Type == certificateBlock && len(block.Bytes) > 0 {
					found = append(found, &x509.Certificate{Raw: block.Bytes})
				}
			}
			break
		}
	}
	return found
}
