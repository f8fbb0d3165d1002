// Package holder is the process that keeps one overlay mounted, in a user and a mount namespace
// of its own. It ends with its socket, so no mount outlives the executor.
//
// Any binary that imports this package can be that process. It must stay as light as package guest.
package holder

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/spindle/spindle/services/executor/internal/wire"
)

// Arg makes this binary a holder, if it is the only argument. The socket is at wire.ControlFD.
const Arg = "spindle-overlay-holder"

// A Request names an overlay's folders. The first on a socket mounts it, and later ones are not read.
// Each is answered with a new mount of the overlay, which is attached nowhere.
type Request struct {
	// Lower has the topmost first.
	Lower       []string
	Upper, Work string
}

func init() {
	if len(os.Args) != 2 || os.Args[1] != Arg {
		return
	}
	_ = serve() // Whatever the error, there is nobody left to tell.
	os.Exit(0)
}

func serve() error {
	conn, err := wire.NewConn(os.NewFile(wire.ControlFD, "control"))
	if err != nil {
		return err
	}
	for place := ""; ; {
		frame, err := conn.Receive()
		if err != nil {
			return err
		}
		if place == "" {
			place, err = mount(frame.Body)
		}
		if err == nil {
			err = sendClone(conn, place)
		}
		if err != nil {
			return conn.Send(0, wire.Refused, err.Error())
		}
	}
}

// mount returns the place of the overlay, which covers its own work folder.
func mount(body []byte) (string, error) {
	var request Request
	err := json.Unmarshal(body, &request)
	// By descriptor, a folder's name is short and needs no escaping.
	short := func(dir string) string {
		fd, openErr := unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if openErr != nil {
			err = errors.Join(err, &os.PathError{Op: "open", Path: dir, Err: openErr})
		}
		return "/proc/self/fd/" + strconv.Itoa(fd)
	}
	var lower []string
	for _, dir := range request.Lower {
		lower = append(lower, short(dir))
	}
	// Were it not volatile, its end would wait for all that anyone has written to the disk.
	options := fmt.Sprintf("userxattr,volatile,index=off,lowerdir=%s,upperdir=%s,workdir=%s", strings.Join(lower, ":"), short(request.Upper), short(request.Work))
	if err != nil {
		return "", err
	}
	return request.Work, unix.Mount("overlay", request.Work, "overlay", unix.MS_NOSUID|unix.MS_NODEV, options)
}

func sendClone(conn *wire.Conn, place string) error {
	clone, err := unix.OpenTree(unix.AT_FDCWD, place, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return err
	}
	defer unix.Close(clone)
	return conn.Send(0, wire.OK, wire.None{}, clone)
}
