package wire

// A CensusQuery asks for the parts of a Census that are slow to find.
type CensusQuery struct {
	// Files asks for WrittenBytes and UnlinkedBytes.
	Files bool
	// ApportionAbove, unless zero, is the sum of PrivateBytes past which a page that forked processes share counts only once.
	ApportionAbove int64
}

// A Census is what a sandbox's processes use.
type Census struct {
	Commands []Usage
	// InitBytes is the init's own memory.
	InitBytes int64
	// UnlinkedBytes is the disk space of files that are open, and have no name.
	UnlinkedBytes int64
}

// A Usage is that of one command, with all its descendants.
type Usage struct {
	// Command is what Kill takes: the id of a Spawn, unless the processes have tampered with their tag.
	Command uint64
	// Program is the name of its largest process.
	Program string
	// Tasks counts processes and threads.
	Tasks int64
	// ResidentBytes includes the files that are mapped, and PrivateBytes does not.
	ResidentBytes, PrivateBytes int64
	WrittenBytes                int64
}

// Restraints are limits that a command's first process gets, and passes on.
type Restraints struct {
	// NoWrites keeps it from writing to any file. It can still delete them.
	NoWrites bool
	// Tasks, unless zero, is how many processes and threads the sandbox's commands can have.
	Tasks uint64
}
