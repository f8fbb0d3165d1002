package guest

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/services/executor/internal/wire"
)

// restrain puts a shell before a command that may not write. The limit must hold from the command's
// first instruction, and the init cannot take it on itself for the fork, since it could never raise it again.
func restrain(argv []string, restraints wire.Restraints) ([]string, error) {
	if !restraints.NoWrites {
		return argv, nil
	}
	sh, err := findProgram("sh", nil)
	return append([]string{sh, "-c", `ulimit -f 0 && exec "$@"`, "sh"}, argv...), err
}

// capTasks slows a fork bomb until the next census ends it.
func capTasks(pid int, restraints wire.Restraints) {
	if most := restraints.Tasks; most > 0 {
		_ = unix.Prlimit(pid, unix.RLIMIT_NPROC, &unix.Rlimit{Cur: most, Max: most}, nil) // It may have just exited.
	}
}

// An oomScore is the init's oom_score_adj, which a child inherits. With the highest, any command
// is killed before the init or the executor when memory runs out. Without the file, nothing changes.
type oomScore struct {
	file *os.File
	own  []byte
}

func newOOMScore(file *os.File) oomScore {
	own := make([]byte, 16)
	n, _ := file.Read(own)
	return oomScore{file, own[:n]}
}

func (s oomScore) raise()   { _, _ = s.file.WriteString("1000") }
func (s oomScore) restore() { _, _ = s.file.Write(s.own) }
