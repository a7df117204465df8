package ipxe

// cpuid runs the instruction of that name.
func cpuid(function, subfunction uint32) (registers [4]uint32)
