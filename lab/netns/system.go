package netns

import "strconv"

// A System is a Namespace whose programs also have a /run and a /sys of their own.
// They lack the right to load a kernel.
type System struct {
	*Namespace
	holder *Server
}

// System returns n with those mounts, which last until the test ends.
func (n *Namespace) System() *System {
	n.t.Helper()
	return &System{n, n.Daemon("mounted", "unshare", "--mount", "sh", "-ec",
		"mount -t tmpfs tmpfs /run; mount -t sysfs sysfs /sys; echo mounted; exec sleep infinity")}
}

func (s *System) enter(program string, args []string) []string {
	return append([]string{"--mount", "--target", strconv.Itoa(s.holder.Pid()), "setpriv", "--bounding-set=-sys_boot", program}, args...)
}

// Exec is Namespace.Exec with the System's mounts.
func (s *System) Exec(program string, args ...string) (stdout, stderr string, err error) {
	return s.Namespace.Exec("nsenter", s.enter(program, args)...)
}

// Run is Namespace.Run with the System's mounts.
func (s *System) Run(program string, args ...string) string {
	s.t.Helper()
	return s.Namespace.Run("nsenter", s.enter(program, args)...)
}
