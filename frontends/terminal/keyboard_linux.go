package terminal

import "golang.org/x/sys/unix"

func discardInput() error { return unix.IoctlSetInt(unix.Stdin, unix.TCFLSH, unix.TCIFLUSH) }
