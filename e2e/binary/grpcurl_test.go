//go:build conda

package binary_test

import (
	"path/filepath"
	"testing"
)

func TestTheGrpcurlExample(t *testing.T) {
	t.Parallel()
	user, _ := exampleServer(t)
	user.Env["PATH"] += ":" + filepath.Dir(program(t, "grpcurl"))
	expectTheExample(t, user, examplePath(t, "grpcurl/task.sh"))
}
