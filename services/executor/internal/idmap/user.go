package idmap

import "os"

// unprivilegedID is the user and group of managed workspaces when the executor
// is root. No common distribution hands it out, and a container's range has it.
const unprivilegedID = 61000

// A User is who a sandbox's processes are on the host and, unless it has an image, inside it.
type User struct{ UID, GID int }

// Unprivileged returns the user for a sandbox that has no reason to be anyone else.
func Unprivileged() User {
	if os.Geteuid() == 0 {
		return User{unprivilegedID, unprivilegedID}
	}
	return User{os.Geteuid(), os.Getegid()}
}
