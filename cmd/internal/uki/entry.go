package uki

import (
	"encoding/binary"
	"fmt"
	"strings"
	"unicode/utf16"

	"github.com/ibboot/ibboot/internal/linux/cmdline"
)

// With Secure Boot off, systemd's stub lets any load options replace the built-in
// command line. Many loaders pass some unasked: iPXE and the UEFI shell the file's
// name, and firmware its own binary data. The consoles and panic= would be lost, and
// nothing that runs after the kernel has started can give it a console.
//
// So the executable starts in a few instructions of ours, which put the built-in
// line in front of any load options, and then call the stub. Of two arguments of one
// name the later counts, except for consoles. So options that name a terminal as a
// console replace the built-in consoles.

// entryName is the section that holds that code.
const entryName = ".entry"

// longestCmdline is the kernel's own limit. The code has room for twice as much.
const longestCmdline = 2047

// loadedImageProtocol is the GUID 5b1b31a1-9562-11d2-8e3f-00a0c969723b.
const loadedImageProtocol = "\xa1\x31\x1b\x5b\x62\x95\xd2\x11\x8e\x3f\x00\xa0\xc9\x69\x72\x3b"

// entrySection returns the code, and then its data:
//
//	 0  the GUID of the loaded image protocol
//	16  the mark: the end of "console=tty", as one number
//	24  how many bytes of the line are consoles
//	32  the stub's entry point, counted from the data
//	40  the built-in line in UTF-16, consoles first, with a space and a NUL
//
// stubEntry counts from the section's start.
func entrySection(arch, line string, stubEntry int64) ([]byte, error) {
	if len(line) > longestCmdline {
		return nil, fmt.Errorf("the command line has %d bytes, and Linux takes %d", len(line), longestCmdline)
	}
	le := binary.LittleEndian
	out := []byte(strings.Join(x86Entry, ""))
	if arch == "arm64" {
		out = nil
		for _, instruction := range arm64Entry {
			out = le.AppendUint32(out, instruction)
		}
	}
	dataAt := int64(len(out))

	consoles, others := splitConsoles(line)
	out = append(out, loadedImageProtocol...)
	out = le.AppendUint64(out, binary.BigEndian.Uint64([]byte("sole=tty")))
	out = le.AppendUint64(out, uint64(2*len(utf16.Encode([]rune(consoles)))))
	out = le.AppendUint64(out, uint64(stubEntry-dataAt))
	return binary.Append(out, le, utf16.Encode([]rune(consoles+others+"\x00")))
}

// splitConsoles returns the console arguments and the others, each followed by a space.
func splitConsoles(line string) (consoles, others string) {
	forKernel := len(cmdline.Kernel(line))
	for i, arg := range cmdline.Split(line) {
		if name, _ := arg.Cut(); name == "console" && i < forKernel {
			consoles += line[arg.Start:arg.End] + " "
		} else {
			others += line[arg.Start:arg.End] + " "
		}
	}
	return consoles, others
}
