//go:build !amd64

package ipxe

// cpuid reports no features where there is no such instruction.
func cpuid(_, _ uint32) (registers [4]uint32) { return registers }
