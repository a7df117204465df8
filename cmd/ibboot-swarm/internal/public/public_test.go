package public

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// posixACL is a mode of 0755 with an entry for one user.
func posixACL(rights uint16) []byte {
	const owner, user, group, mask, others = 0x01, 0x02, 0x04, 0x10, 0x20
	acl := binary.LittleEndian.AppendUint32(nil, 2)
	for _, entry := range [][2]uint16{{owner, 7}, {user, rights}, {group, 5}, {mask, 7}, {others, 5}} {
		acl = binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(acl, entry[0]), entry[1])
		acl = binary.LittleEndian.AppendUint32(acl, uint32(os.Getuid()))
	}
	return acl
}

func TestOnlyWhatEveryoneMayReadIsOpened(t *testing.T) {
	// The folder is named as links/first, and the file is sub/file in it.
	const above, folder, sub, file = "above", "above/folder", "above/folder/sub", "above/folder/sub/file"
	for _, c := range []struct {
		path   string
		mode   os.FileMode
		acl    []byte
		public bool
	}{
		{file, 0o444, nil, true}, {file, 0o640, nil, false}, {file, 0o604, nil, false},
		{sub, 0o555, nil, true}, {sub, 0o750, nil, false}, {sub, 0o705, nil, false}, {sub, 0o744, nil, false}, {sub, 0o711, nil, false},
		{folder, 0o700, nil, false}, {folder, 0o711, nil, false},
		{above, 0o711, nil, true}, {above, 0o744, nil, false}, {".", 0o700, nil, false},
		{"links", 0o711, nil, true}, {"links", 0o700, nil, false}, {"between", 0o700, nil, false}, {"aside", 0o700, nil, false},
		{file, 0o755, posixACL(6), true}, {file, 0o755, posixACL(3), false},
		{sub, 0o755, posixACL(5), true}, {sub, 0o755, posixACL(4), false},
		{above, 0o755, posixACL(1), true}, {above, 0o755, posixACL(0), false},
	} {
		root := t.TempDir()
		in := func(name string) string { return filepath.Join(root, name) }
		for _, dir := range []string{"..", ".", above, folder, sub, "links", "between", "aside"} {
			must(t, errors.Join(os.MkdirAll(in(dir), 0o755), os.Chmod(in(dir), 0o755)))
		}
		must(t, errors.Join(os.WriteFile(in(file), nil, 0o644), os.Chmod(in(file), 0o644),
			os.Symlink(in("between/second"), in("links/first")), os.Symlink("../aside/../"+folder, in("between/second")),
			os.Chmod(in(c.path), c.mode)))
		if c.acl != nil {
			must(t, unix.Setxattr(in(c.path), "system.posix_acl_access", c.acl, 0))
		}
		f, err := Open(in("links/first"), "sub/file")
		if err == nil {
			must(t, f.Close())
		}
		if c.public && err != nil || !c.public && (!errors.Is(err, ErrPrivate) || !strings.Contains(err.Error(), in(c.path)+",")) {
			t.Errorf("%s with the mode %04o and the ACL %x: %v", c.path, c.mode, c.acl, err)
		}
		must(t, os.Chmod(in(c.path), 0o755))
	}
}

func TestANameLeadsThroughNoLink(t *testing.T) {
	dir := t.TempDir()
	must(t, errors.Join(os.Chmod(filepath.Dir(dir), 0o755), os.Chmod(dir, 0o755), os.Symlink("/etc", dir+"/etc"),
		os.Symlink("/etc/passwd", dir+"/passwd"), os.Symlink("loop", dir+"/loop"), unix.Mkfifo(dir+"/pipe", 0o644)))
	for _, c := range [][2]string{{dir, "etc"}, {dir, "etc/passwd"}, {dir, "passwd"}, {dir, "pipe"}, {dir + "/loop", "."}} {
		if f, err := Open(c[0], c[1]); err == nil {
			t.Errorf("%s was opened in %s: %v", c[1], c[0], f.Close())
		}
	}
}

func ace(kind, flags, mask uint32, who string) (b []byte) {
	for _, field := range []uint32{kind, flags, mask, uint32(len(who))} {
		b = binary.BigEndian.AppendUint32(b, field)
	}
	return append(b, who+strings.Repeat("\x00", -len(who)&3)...)
}

func TestNFSv4ACLs(t *testing.T) {
	everyone, count := ace(0, 0, 0x1200a1, "EVERYONE@"), []byte{0, 0, 0, 2}
	for name, c := range map[string]struct {
		entries []byte
		public  bool
	}{
		"as for a mode of 0755":         {slices.Concat(ace(0, 0, 0x1601e7, "OWNER@"), everyone), true},
		"a user may not write":          {slices.Concat(ace(1, 0, 0x06, "guest@example.org"), everyone), true},
		"new files will shut one out":   {slices.Concat(ace(1, 0x09, 0x21, "guest@example.org"), everyone), true},
		"a denial that comes too late":  {slices.Concat(everyone, ace(1, 0, 0x21, "guest@example.org")), true},
		"a user may not read":           {slices.Concat(ace(1, 0, 0x01, "guest@example.org"), everyone), false},
		"a group may not pass":          {slices.Concat(ace(1, 0x40, 0x20, "guests@example.org"), everyone), false},
		"only the owner and group, too": {slices.Concat(ace(0, 0, 0x21, "OWNER@"), ace(0, 0, 0x21, "GROUP@")), false},
		"cut":                           {everyone[:20], false},
	} {
		if nfs4Allows(slices.Concat(count, c.entries), read|search) != c.public {
			t.Errorf("%s: public should be %v", name, c.public)
		}
	}
}

func FuzzACL(f *testing.F) {
	f.Add(posixACL(5))
	f.Add(slices.Concat([]byte{0, 0, 0, 1}, ace(0, 0, 0x21, "EVERYONE@")))
	f.Fuzz(func(t *testing.T, value []byte) {
		for _, acl := range acls {
			if acl.allows(value, read|search) != (acl.allows(value, read) && acl.allows(value, search)) {
				t.Errorf("%s judges two rights otherwise than each alone", acl.attribute)
			}
		}
	})
}
