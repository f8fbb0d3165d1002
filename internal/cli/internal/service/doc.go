// Package service has the commands that run Spindle itself. Sandboxes need Linux, so on any other system they only say that.
package service
