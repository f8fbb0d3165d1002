package wire

import (
	"cmp"
	"os"
)

// SendFile is Send with a copy of a file, unless that is nil. It leaves the file blocking or not, as it is.
func (c *Conn) SendFile(id uint32, code uint8, body any, file *os.File) error {
	if file == nil {
		return c.Send(id, code, body)
	}
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	controlErr := raw.Control(func(fd uintptr) { err = c.Send(id, code, body, int(fd)) })
	return cmp.Or(controlErr, err)
}
