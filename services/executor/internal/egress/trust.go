package egress

import (
	"crypto/x509"
	"encoding/pem"
	"os"
)

const (
	// bundleFile has all the authorities, for programs that take one list. addedFile has those that a system lacks.
	bundleFile = "ca-bundle.pem"
	addedFile  = "ca-added.pem"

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

func trustFiles(added []*x509.Certificate) map[string][]byte {
	var encoded []byte
	for _, certificate := range added {
		encoded = append(encoded, pem.EncodeToMemory(&pem.Block{Type: certificateBlock, Bytes: certificate.Raw})...)
	}
	return map[string][]byte{addedFile: encoded, bundleFile: append(systemAuthorities(), encoded...)}
}

// systemAuthorities copies nothing but certificates, since SSL_CERT_FILE may name a file that also has a key.
func systemAuthorities() (found []byte) {
	for _, path := range append([]string{os.Getenv("SSL_CERT_FILE")}, systemBundles...) {
		if data, err := os.ReadFile(path); err == nil {
			for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
				if block.Type == certificateBlock {
					found = append(found, pem.EncodeToMemory(block)...)
				}
			}
			break
		}
	}
	return found
}
