package public

import (
	"encoding/binary"
	"errors"
	"slices"

	"golang.org/x/sys/unix"
)

// acls are the kinds of access list that can take away what a mode gives. One
// that cannot be parsed allows nothing.
var acls = []struct {
	attribute string
	allows    func(acl []byte, rights uint32) bool
}{
	{"system.posix_acl_access", posixAllows},
	{"system.nfs4_acl", nfs4Allows},
}

// attribute returns an extended attribute, or nothing if the file has none such.
func attribute(path, name string) ([]byte, error) {
	size, err := unix.Getxattr(path, name, nil)
	if errors.Is(err, unix.ENODATA) || errors.Is(err, unix.ENOTSUP) || err == nil && size == 0 {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	value := make([]byte, size)
	if size, err = unix.Getxattr(path, name, value); err != nil {
		return nil, err
	}
	return value[:size], nil
}

// posixAllows reports whether every entry grants the rights. After its version,
// the list has a tag, the rights and an ID for each.
func posixAllows(acl []byte, rights uint32) bool {
	const version, headerSize, entrySize = 2, 4, 8
	if len(acl)%entrySize != headerSize || binary.LittleEndian.Uint32(acl) != version {
		return false
	}
	for entry := range slices.Chunk(acl[headerSize:], entrySize) {
		if uint32(binary.LittleEndian.Uint16(entry[2:]))&rights != rights {
			return false
		}
	}
	return true
}

// nfs4Allows reports whether the list grants the rights to everyone before it
// denies one of them to anyone (RFC 7530, section 6.2.1).
func nfs4Allows(acl []byte, rights uint32) bool {
	const (
		allow, deny           = 0, 1
		inheritOnly           = 0x08
		readData, execute     = 0x01, 0x20
		countSize, headerSize = 4, 16
	)
	var needed uint32
	if rights&read != 0 {
		needed |= readData
	}
	if rights&search != 0 {
		needed |= execute
	}
	for rest := acl[min(countSize, len(acl)):]; needed != 0 && len(rest) >= headerSize; {
		field := func(i int) uint32 { return binary.BigEndian.Uint32(rest[4*i:]) }
		kind, flags, mask, whoSize := field(0), field(1), field(2), int64(field(3))
		end := headerSize + (whoSize+3)&^3
		switch {
		case end > int64(len(rest)):
			return false
		case flags&inheritOnly != 0:
		case kind == deny && mask&needed != 0:
			return false
		case kind == allow && string(rest[headerSize:][:whoSize]) == "EVERYONE@":
			needed &^= mask
		}
		rest = rest[end:]
	}
	return needed == 0
}
