package disk

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
)

// A Format is what a volume holds. The strings are as blkid spells them, and empty
// for what is not known.
type Format struct {
	Type, UUID, Label string
	// Unusable says why the files cannot be read as a boot loader would, or is nil.
	// It is not yet ErrDirty for XFS, whose log only the kernel can judge.
	Unusable error
}

// The types that are no file system.
const (
	LVM  = "LVM2_member"
	RAID = "linux_raid_member"
	LUKS = "crypto_LUKS"
)

// ErrDirty means that a file system was not unmounted cleanly. Until it is mended,
// its files may be old or missing.
var ErrDirty = errors.New("its file system is dirty")

var (
	errRAID    = errors.New("it is a member of a RAID")
	errUnknown = errors.New("it holds no ext4, XFS or FAT")
)

// headSize reaches to the end of Btrfs's magic number, which lies furthest in.
const headSize = 68 << 10

// probe tells what a volume holds.
func probe(volume *io.SectionReader) Format {
	head, err := read(volume, 0, min(headSize, volume.Size()))
	inRAID, tailErr := hasRAIDTail(volume)
	if err = cmp.Or(err, tailErr); err != nil {
		return Format{Unusable: fmt.Errorf("it cannot be read: %w", err)}
	}
	format := identify(append(head, make([]byte, headSize-len(head))...))
	if inRAID { // it would mount as it is, but may be the stale half of a mirror
		format.Type, format.Unusable = RAID, errRAID
	}
	return format
}

func has(data []byte, offset int, magic string) bool {
	return bytes.HasPrefix(data[offset:], []byte(magic))
}

const mdMagic = "\xfc\x4e\x2b\xa9"

// identify looks for containers first, since an old file system may show through one.
func identify(head []byte) Format {
	switch {
	case has(head, 0, mdMagic), has(head, 4096, mdMagic):
		return Format{Type: RAID, Unusable: errRAID}
	case has(head, 0, "LUKS\xba\xbe"):
		return Format{Type: LUKS, UUID: cString(head[168:208]), Unusable: errors.New("it is encrypted with LUKS")}
	case hasLVMLabel(head):
		return Format{Type: LVM, Unusable: errors.New("it belongs to LVM")}
	case has(head, 0, "XFSB"):
		return Format{Type: "xfs", UUID: uuid(head[32:]), Label: cString(head[108:120])}
	case has(head, 1024+56, "\x53\xef"):
		return identifyExt(head[1024:])
	case has(head, 82, "FAT32   "):
		return identifyFAT(head[64:])
	case has(head, 54, "FAT12   "), has(head, 54, "FAT16   "):
		return identifyFAT(head[36:])
	case has(head, 4086, "SWAPSPACE2"):
		return Format{"swap", uuid(head[1036:]), cString(head[1052:1068]), errUnknown}
	case has(head, 0x10040, "_BHRfS_M"):
		return Format{"btrfs", uuid(head[0x10020:]), cString(head[0x1012b:0x1022b]), errors.New("it holds Btrfs, which ibboot does not read")}
	}
	return Format{Unusable: errUnknown}
}

func hasLVMLabel(head []byte) bool {
	for sector := range 4 {
		if has(head, 512*sector, "LABELONE") && has(head, 512*sector+24, "LVM2 001") {
			return true
		}
	}
	return false
}

func identifyExt(super []byte) Format {
	const (
		clean                   = 1   // the state, which has another bit for errors
		hasJournal              = 0x4 // a compatible feature
		needsRecovery, ext3Uses = 0x4, 0x16
		hasOrphans, ext3ROUses  = 0x10000, 0x7
	)
	compat, incompat, roCompat := le.Uint32(super[92:]), le.Uint32(super[96:]), le.Uint32(super[100:])
	format := Format{Type: "ext2", UUID: uuid(super[104:]), Label: cString(super[120:136])}
	if incompat&^ext3Uses != 0 || roCompat&^ext3ROUses != 0 {
		format.Type = "ext4"
	} else if compat&hasJournal != 0 {
		format.Type = "ext3"
	}
	if state, lastOrphan := le.Uint16(super[58:]), le.Uint32(super[232:]); state != clean || lastOrphan != 0 ||
		incompat&needsRecovery != 0 || roCompat&hasOrphans != 0 {
		format.Unusable = ErrDirty
	}
	return format
}

// identifyFAT reads the extended parameter block, which FAT32 has further in.
func identifyFAT(block []byte) Format {
	format := Format{Type: "vfat", UUID: fmt.Sprintf("%04X-%04X", le.Uint16(block[5:]), le.Uint16(block[3:]))}
	if label := strings.TrimRight(cString(block[7:18]), " "); label != "NO NAME" {
		format.Label = label
	}
	if block[1]&1 != 0 {
		format.Unusable = ErrDirty
	}
	return format
}

// hasRAIDTail looks for the metadata that leaves a member's start as it is: md's 0.90
// and 1.0, Intel's and DDF.
func hasRAIDTail(volume *io.SectionReader) (bool, error) {
	const tailSize = 128 << 10
	size := volume.Size()
	if size < tailSize {
		return false, nil
	}
	tail, err := read(volume, size-tailSize, tailSize)
	if err != nil {
		return false, err
	}
	at := func(offset int64) []byte { return tail[offset-(size-tailSize):] }
	// A 1.0 superblock gives its own place, which tells a disk's from its last partition's.
	v090, v1 := size&^0xffff-0x10000, (size-8192)&^0xfff
	return has(at(v090), 0, mdMagic+"\x00") || has(at(v1), 0, mdMagic) && le.Uint64(at(v1)[144:]) == uint64(v1/512) ||
		has(at(size-1024), 0, "Intel Raid ISM Cfg Sig.") || has(at(size-512), 0, "\xde\x11\xde\x11"), nil
}

func uuid(b []byte) string {
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:16])
}

func cString(b []byte) string {
	s, _, _ := strings.Cut(string(b), "\x00")
	return s
}
