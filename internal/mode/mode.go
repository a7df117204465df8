// Package mode says what a run may do.
package mode

// A Mode holds the ways in which a run differs from a node's own boot, which has
// the zero Mode.
type Mode struct {
	// InService means that a system is running here. Its interfaces, routes,
	// resolver, clock and node description are left as they are.
	InService bool
	// Unattended skips a config's waits. Menus and prompts take their default at once.
	Unattended bool
	// Impatient gives up soon on a lease or a server.
	Impatient bool
	// CheckOnly checks the kernel in place of loading it, and finds each file's digest.
	CheckOnly bool
	// Restage is for the next boot of the running system. Only the interfaces that it
	// has configured are used, and nothing but a kernel from the network will do.
	Restage bool
}

// DryRun returns the mode of a dry run or a plan.
func DryRun() Mode { return Mode{InService: true, Unattended: true, Impatient: true, CheckOnly: true} }
