package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/keyfile"
)

// keyVariable holds the API's key, for the server and its clients alike.
const keyVariable = "SPINDLE_TOKEN"

const encryptionKeyVariable = "SPINDLE_ENCRYPTION_KEY"

// secret returns a variable that is sent in a header, or nothing if it is unset.
func secret(name string) (string, error) {
	value, err := variableOrFile(name)
	if err := client.CheckKey(value); value != "" && err != nil {
		return "", exitUsage.errorf("%s: %w", name, err)
	}
	return value, err
}

// variableOrFile returns a variable or, if that is unset, the content of the file that NAME_FILE names.
func variableOrFile(name string) (string, error) {
	value, path := strings.TrimSpace(os.Getenv(name)), os.Getenv(name+"_FILE")
	if value != "" || path == "" {
		return value, nil
	}
	value, err := keyfile.Read(path)
	if err == nil && value == "" {
		err = fmt.Errorf("%s is empty", path)
	}
	if err != nil {
		return "", exitUsage.errorf("%s_FILE: %w", name, err)
	}
	return value, nil
}
