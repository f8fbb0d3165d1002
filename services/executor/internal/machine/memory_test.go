package machine

import (
	"math"
	"testing"
	"testing/fstest"
)

func TestCgroupLimit(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		files map[string]string
		want  uint64
	}{
		"no cgroups":      {nil, math.MaxUint64},
		"a parent's":      {map[string]string{"proc/self/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/b/memory.max": "max\n", "sys/fs/cgroup/a/memory.max": "300\n"}, 300},
		"v1, a container": {map[string]string{"proc/self/cgroup": "8:pids:/\n4:memory:/pod/1\n0::/\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "200\n"}, 200},
	} {
		root := fstest.MapFS{}
		for path, content := range c.files {
			root[path] = &fstest.MapFile{Data: []byte(content)}
		}
		if got := cgroupLimit(root); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
