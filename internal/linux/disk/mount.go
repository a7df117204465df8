package disk

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/linux/kmod"
	"github.com/ibboot/ibboot/internal/linux/rawfd"
)

// Open returns a volume's files, until Close. Its error has no name in it.
//
// A read-only mount may still replay a journal. So the kernel is given a loop device
// that cannot write, which also leaves the disk's own flags as they are. The mount
// has no place in the file tree, and both go away with this process.
func (m *Machine) Open(ctx context.Context, d *Disk, v *Volume) (fs.FS, error) {
	mount, err := m.cloneMount(d, v)
	if errors.Is(err, errNotMounted) {
		mount, err = m.mount(ctx, d, v)
	}
	if err != nil {
		return nil, err
	}
	m.held = append(m.held, os.NewFile(uintptr(mount), v.Name))
	root, err := os.OpenRoot(rawfd.Path(mount))
	if err != nil {
		return nil, err
	}
	m.held = append(m.held, root)
	return root.FS(), nil
}

func (m *Machine) mount(ctx context.Context, d *Disk, v *Volume) (int, error) {
	if v.Unusable != nil {
		return -1, v.Unusable
	}
	kind, options := v.Type, []string{"ro"}
	switch kind {
	case "ext2", "ext3", "ext4":
		kind = "ext4"
	case "xfs": // without norecovery, so that the kernel refuses a dirty log
		options = append(options, "nouuid")
	}
	if m.modules != nil {
		if err := m.modules.LoadOptional(ctx, append([]string{kmod.Loop}, kmod.FileSystems[kind]...)); err != nil {
			return -1, err
		}
	}
	loop, err := attachLoop("/dev/"+d.Name, v.Partition)
	if err != nil {
		return -1, fmt.Errorf("making a loop device for it: %w", err)
	}
	m.held = append(m.held, loop)
	mount, err := rawfd.MountDetached(kind, append(options, "source="+loop.Name())...)
	switch {
	case errors.Is(err, unix.EROFS):
		return -1, ErrDirty
	case errors.Is(err, unix.ENODEV):
		return -1, fmt.Errorf("the kernel has no driver for its %s", v.Type)
	case err != nil:
		return -1, fmt.Errorf("the kernel cannot mount its %s, and says why in its log: %w", v.Type, err)
	}
	return mount, nil
}

// attachLoop returns a read-only loop device for a part of a disk.
func attachLoop(path string, p Partition) (loop *os.File, err error) {
	disk, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, disk.Close()) }()
	control, err := os.Open("/dev/loop-control")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, control.Close()) }()
	number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
	if err != nil {
		return nil, err
	}
	if loop, err = os.Open(fmt.Sprint("/dev/loop", number)); err != nil {
		return nil, err
	}
	// The lock keeps a running system's udev from taking the copy for the volume.
	if err = unix.Flock(int(loop.Fd()), unix.LOCK_EX); err == nil {
		err = unix.IoctlLoopConfigure(int(loop.Fd()), &unix.LoopConfig{Fd: uint32(disk.Fd()), Info: unix.LoopInfo64{
			Offset: uint64(p.Start), Sizelimit: uint64(p.Size), Flags: unix.LO_FLAGS_READ_ONLY | unix.LO_FLAGS_AUTOCLEAR,
		}})
	}
	if err != nil {
		return nil, errors.Join(err, loop.Close())
	}
	return loop, nil
}

var errNotMounted = errors.New("it is not mounted")

// cloneMount returns a read-only copy of a running system's own mount, less whatever
// is mounted below that. On the disk, such a file system is dirty and out of date.
func (m *Machine) cloneMount(d *Disk, v *Volume) (int, error) {
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return -1, err
	}
	number := m.deviceNumber(d, v)
	for _, path := range mountPoints(string(mounts), number) {
		var stat unix.Stat_t
		if unix.Stat(path, &stat) != nil || fmt.Sprintf("%d:%d", unix.Major(stat.Dev), unix.Minor(stat.Dev)) != number {
			continue // another mount hides it
		}
		mount, err := unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
		if err != nil {
			return -1, fmt.Errorf("copying its mount: %w", err)
		}
		// This spares even the files' access times, from Linux 5.12 on.
		err = unix.MountSetattr(mount, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
		if err != nil && !errors.Is(err, unix.ENOSYS) {
			return -1, errors.Join(fmt.Errorf("making a copy of its mount read-only: %w", err), unix.Close(mount))
		}
		return mount, nil
	}
	return -1, errNotMounted
}

// deviceNumber returns the kernel's MAJOR:MINOR for a volume, or "".
func (m *Machine) deviceNumber(d *Disk, v *Volume) string {
	if d.Table == "" {
		return m.sys.In("block", d.Name).Text("dev")
	}
	for _, partition := range glob(m.sys.In("block", d.Name), d.Name+"*") {
		if partition.Text("start") == strconv.FormatInt(v.Start/512, 10) {
			return partition.Text("dev")
		}
	}
	return ""
}

var unescapePath = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace

// mountPoints returns where the whole of a device's file system is mounted.
func mountPoints(mountinfo, number string) (paths []string) {
	for line := range strings.Lines(mountinfo) {
		if fields := strings.Split(line, " "); len(fields) > 4 && fields[2] == number && fields[3] == "/" {
			paths = append(paths, unescapePath(fields[4]))
		}
	}
	return paths
}
