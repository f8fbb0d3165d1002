package rig

import (
	"crypto/rand"

	"github.com/spindle/spindle/client"
)

// A Dev is a `spindle dev` that is ready.
type Dev struct {
	*Process
	// Address is the API's HOST:PORT.
	Address string
	Key     string
	Client  *client.Client
}

// Dev starts `spindle dev` on a free port, with its data in data/, unless args say otherwise.
// Its key is the user's SPINDLE_TOKEN, which is set if need be.
func (u *User) Dev(args ...string) *Dev {
	u.tb.Helper()
	key := u.Key()
	u.skipInitdb(u.Path("data"))
	process := u.Start(append([]string{"dev", "--listen", "127.0.0.1:0", "--data-dir", u.Path("data")}, args...)...)
	address := process.Await(`ready at http://(\S+)\n`)
	return &Dev{Process: process, Address: address, Key: key, Client: u.Connect(address, key)}
}

// Key returns the user's SPINDLE_TOKEN, which it sets if need be.
func (u *User) Key() string {
	if u.Env["SPINDLE_TOKEN"] == "" {
		u.Env["SPINDLE_TOKEN"] = rand.Text()
	}
	return u.Env["SPINDLE_TOKEN"]
}

// Connect returns a client that lasts as long as the test.
func (u *User) Connect(address, key string) *client.Client {
	u.tb.Helper()
	api, err := client.New(address, key)
	u.must(err)
	u.tb.Cleanup(func() { api.Close() })
	return api
}
