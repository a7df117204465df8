package smc

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A dir is a directory in sysfs. Which attributes can be read depends on the
// driver and on the state of the port, so the methods that return no error
// return zero, for unknown.
type dir string

const rdmaClass dir = "/sys/class/infiniband"

func (d dir) in(names ...string) dir { return dir(filepath.Join(string(d), filepath.Join(names...))) }

func (d dir) read(name string) (string, error) {
	content, err := os.ReadFile(string(d.in(name)))
	return strings.TrimSpace(string(content)), err
}

func (d dir) list() ([]string, error) {
	entries, err := os.ReadDir(string(d))
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

// numbers returns the entries whose names are numbers, in order.
func (d dir) numbers() []int {
	names, err := d.list()
	if err != nil {
		return nil
	}
	var numbers []int
	for _, name := range names {
		if n, err := strconv.Atoi(name); err == nil {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers
}

func (d dir) text(name string) string {
	s, err := d.read(name)
	if err != nil {
		return ""
	}
	return s
}

// number reads an attribute such as "3", "0x1f" or "4: ACTIVE".
func (d dir) number(name string) int {
	digits, _, _ := strings.Cut(d.text(name), ":")
	n, err := strconv.ParseUint(digits, 0, 32)
	if err != nil {
		return 0
	}
	return int(n)
}

func (d dir) guid(name string) GUID {
	guid, err := ParseGUID(d.text(name))
	if err != nil {
		return 0
	}
	return guid
}

// gid returns the first GID of a port.
func (d dir) gid() netip.Addr {
	gid, err := netip.ParseAddr(d.text("gids/0"))
	if err != nil || gid.IsUnspecified() {
		return netip.Addr{}
	}
	return gid
}

// link returns the name of what a symbolic link points to.
func (d dir) link(name string) string {
	target, err := os.Readlink(string(d.in(name)))
	if err != nil {
		return ""
	}
	return filepath.Base(target)
}

// states returns the two states of a port.
func (d dir) states() (State, PhysicalState) {
	return stateOf(uint8(d.number("state"))), physicalStateOf(uint8(d.number("phys_state")))
}

// parseRate reads text such as "56 Gb/sec (4X FDR)". Old kernels do not name SDR.
func parseRate(s string) Rate {
	var r Rate
	total, lanes, _ := strings.Cut(s, " Gb/sec (")
	width, speed, _ := strings.Cut(strings.TrimSuffix(lanes, ")"), "X")
	if _, err := fmt.Sscan(total+" "+width, &r.Gbps, &r.Width); err != nil || !(r.Gbps > 0 && r.Gbps < 1e6) {
		return Rate{}
	}
	r.Speed = cmp.Or(strings.TrimSpace(speed), "SDR")
	return r
}

// facts reads a port's facts, and notes why SMPs did not supply them.
func (class dir) facts(p Port, noSMP error) (reading, error) {
	device, port := class.in(p.Device), class.of(p)
	info := Info{
		Port:       p,
		Source:     Sysfs,
		NoSMP:      noSMP.Error(),
		NodeGUID:   device.guid("node_guid"),
		SystemGUID: device.guid("sys_image_guid"),
	}
	// The state comes first, so that Active goes with what the SM set before it.
	info.State, info.Physical = port.states()
	info.GID = port.gid()
	info.LID, info.LMC = port.number("lid"), port.number("lid_mask_count")
	info.SMLID, info.SMSL = port.number("sm_lid"), port.number("sm_sl")
	info.Rate = parseRate(port.text("rate"))
	keys := port.in("pkeys")
	table := make([]PKey, len(keys.numbers()))
	for i := range table {
		table[i] = PKey(keys.number(strconv.Itoa(i)))
	}
	// If the device went away meanwhile, all those zeros mean nothing.
	if _, err := port.read("link_layer"); err != nil {
		return reading{}, fmt.Errorf("%w: %w", ErrGone, err)
	}
	return newReading(info, table), nil
}
