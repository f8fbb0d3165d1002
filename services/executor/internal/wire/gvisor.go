package wire

// Under gVisor a sandbox has two inits. The first puts the tree together on the host's kernel, and
// then becomes runsc. That runs the second, which can receive the executor's descriptors but send it none.
const (
	// BootArg makes this binary the first. It takes Joins, and then a Boot.
	BootArg = "spindle-sandbox-boot"
	// NestedArg makes it the second. The argument after it is the folder that is to be its root.
	// Each Spawn then carries the command's output, a pipe or, for a terminal, a socket.
	NestedArg = "spindle-sandbox-nested"
)

// The first init's own files, none of which gVisor is given.
const (
	BundleDir = "/dev/.gvisor"
	// BundleRoot is where the tree is shown to gVisor.
	BundleRoot = BundleDir + "/root"
	// ProgramFD is the second init's program, for runsc. It lies above those that the first has open.
	ProgramFD = 63
)

// The methods that only gVisor needs.
const (
	// Boot has no reply.
	Boot Method[Bundle, None] = 64 + iota
	// Accept carries a socket. It is answered once a connection to the proxy's port has been joined to that.
	Accept Method[None, None] = 64 + iota
)

// A Bundle is what the first init needs.
type Bundle struct {
	// Entry's ids are not used. Its Targets are in the image at RootDir if there is one, and otherwise in the root.
	Entry Entry
	Image bool
	// Mounts are as in Settings. Inside gVisor, files have other numbers.
	Mounts map[string]FileID
	// Config is the OCI runtime's config.json, and Argv runs it.
	Config []byte
	Argv   []string
}
