package disk

import (
	"os"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// nvmeCommand is the kernel's struct nvme_passthru_cmd.
type nvmeCommand struct {
	opcode     uint8
	_          [23]byte
	address    uint64
	_          uint32
	length     uint32
	dword10    uint32
	_          [5]uint32
	timeoutMS  uint32
	completion uint32
}

// countNamespaces asks a controller how many disks it has, since nothing shows when
// the kernel has finished looking for them. One that cannot say has one.
func countNamespaces(controller string) int {
	const adminCommand, identify, activeNamespaces = 0xc0484e41, 0x06, 0x02
	file, err := os.Open("/dev/" + controller)
	if err != nil {
		return 1
	}
	list := new([1024]uint32)
	var pinner runtime.Pinner
	pinner.Pin(list)
	defer pinner.Unpin()
	command := nvmeCommand{
		opcode: identify, dword10: activeNamespaces, address: uint64(uintptr(unsafe.Pointer(list))), length: uint32(unsafe.Sizeof(*list)),
	}
	status, _, errno := unix.Syscall(unix.SYS_IOCTL, file.Fd(), adminCommand, uintptr(unsafe.Pointer(&command)))
	if file.Close() != nil || errno != 0 || status != 0 {
		return 1
	}
	return slices.Index(append(list[:], 0), 0)
}
