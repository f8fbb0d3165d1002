package terminal

import "golang.org/x/sys/unix"

func discardInput() error { return unix.IoctlSetPointerInt(unix.Stdin, unix.TIOCFLUSH, unix.TCIFLUSH) }
