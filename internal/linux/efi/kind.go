package efi

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"
)

// A kind says what a boot entry starts. Of two, local-boot prefers the greater.
type kind int

const (
	other     kind = iota // an inactive entry, or a program such as the firmware's shell
	network               // PXE or HTTP
	maybeDisk             // the path is private to the vendor, and the description speaks against nothing
	surelyDisk
)

// The kinds of device path node, as type<<8 | subtype.
const (
	nodePCI            = 0x0101
	nodeVendorHardware = 0x0104
	nodeACPI           = 0x0201
	nodeSATA           = 0x0312
	nodeNVMe           = 0x0317
	nodePartition      = 0x0401
	nodeCD             = 0x0402
	nodeFile           = 0x0404
	nodeLegacy         = 0x0501
	nodeEnd            = 0x7fff
)

var (
	// iSCSI and NVMe-oF are disks, though they are reached by the network.
	remoteDiskNodes = []uint16{0x0313, 0x0322}
	// InfiniBand, MAC, IPv4, IPv6 and URI.
	networkNodes = []uint16{0x0309, 0x030b, 0x030c, 0x030d, 0x0318}
	// Memory, a firmware file and a firmware volume.
	builtInNodes = []uint16{0x0103, 0x0406, 0x0407}
	// ATAPI, SCSI, Fibre Channel (two), USB, LUN, SATA, SAS, NVMe, UFS, SD and eMMC;
	// then a partition, a CD and a file.
	storageNodes = []uint16{0x0301, 0x0302, 0x0303, 0x0315, 0x0305, 0x0311, nodeSATA, 0x0316, nodeNVMe, 0x0319, 0x031a, 0x031d, nodePartition, nodeCD, nodeFile}
)

// A legacy node starts with one of these device types.
const (
	legacyHardDisk  = "\x02\x00"
	legacyCD        = "\x03\x00"
	legacyUSB       = "\x05\x00"
	legacyNetwork   = "\x06\x00"
	legacyOptionROM = "\x80\x00" // one that boots by its own code, as a network card's does
)

// dellNetwork is the GUID 3a191845-5f86-4e78-8fce-c4cff59f9daa, by which Dell's
// firmware names a network port.
const dellNetwork = "\x45\x18\x19\x3a\x86\x5f\x78\x4e\x8f\xce\xc4\xcf\xf5\x9f\x9d\xaa"

var (
	shellWords   = regexp.MustCompile(`(?i)(\b|efi|_)shell(\b|_|x64|aa64)`)
	programWords = regexp.MustCompile(`(?i)\b(setup|menu|diagnostics?|utilit(y|ies))\b`)
	networkWords = regexp.MustCompile(`(?i)pxe|http|network|ethernet|gigabit|infiniband|flexboot|connectx|\b(nic|lom|lan|iba|mba|ipv?[46])\d*\b`)
)

// kind goes by the device path, and by the description where that leaves a doubt.
func (o loadOption) kind() kind {
	switch {
	case !o.active(), o.has(builtInNodes...), shellWords.MatchString(o.description + " " + o.file()):
		return other
	case o.has(remoteDiskNodes...):
		return surelyDisk
	case o.has(networkNodes...), o.starts(nodeLegacy, legacyNetwork, legacyOptionROM), o.starts(nodeVendorHardware, dellNetwork):
		return network
	case o.has(storageNodes...):
		return surelyDisk
	case networkWords.MatchString(o.description):
		return network
	case programWords.MatchString(o.description), len(o.path) == 0:
		return other
	case o.has(nodePCI), o.starts(nodeLegacy, legacyHardDisk, legacyCD, legacyUSB): // a virtio disk has only its PCI address
		return surelyDisk
	}
	return maybeDisk
}

func (o loadOption) has(kinds ...uint16) bool {
	return slices.ContainsFunc(o.path, func(n node) bool { return slices.Contains(kinds, n.kind) })
}

// starts reports whether the data of a node of this kind has one of the prefixes.
func (o loadOption) starts(kind uint16, prefixes ...string) bool {
	return slices.ContainsFunc(o.path, func(n node) bool {
		return n.kind == kind && slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(n.data, prefix) })
	})
}

// file returns the path of the program on its disk, or "".
func (o loadOption) file() (path string) {
	for _, n := range o.path {
		if n.kind == nodeFile {
			path += string(utf16.Decode(words([]byte(n.data))))
		}
	}
	return path
}
