package smc

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/ibboot/ibboot/internal/linux/sysfs"
)

// A dir is a directory in sysfs, with the attributes that RDMA devices have.
type dir struct{ sysfs.Dir }

var rdmaClass = dir{sysfs.Root.In("class/infiniband")}

func (d dir) in(names ...string) dir { return dir{d.In(names...)} }

// numbers returns the entries whose names are numbers, in order.
func (d dir) numbers() []int {
	names, err := d.List()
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

func (d dir) guid(name string) GUID {
	guid, err := ParseGUID(d.Text(name))
	if err != nil {
		return 0
	}
	return guid
}

// gid returns the first GID of a port.
func (d dir) gid() netip.Addr {
	gid, err := netip.ParseAddr(d.Text("gids/0"))
	if err != nil || gid.IsUnspecified() {
		return netip.Addr{}
	}
	return gid
}

// states returns the two states of a port.
func (d dir) states() (State, PhysicalState) {
	return stateOf(uint8(d.Number("state"))), physicalStateOf(uint8(d.Number("phys_state")))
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
	info.LID, info.LMC = port.Number("lid"), port.Number("lid_mask_count")
	info.SMLID, info.SMSL = port.Number("sm_lid"), port.Number("sm_sl")
	info.Rate = parseRate(port.Text("rate"))
	keys := port.in("pkeys")
	table := make([]PKey, len(keys.numbers()))
	for i := range table {
		table[i] = PKey(keys.Number(strconv.Itoa(i)))
	}
	// If the device went away meanwhile, all those zeros mean nothing.
	if _, err := port.Read("link_layer"); err != nil {
		return reading{}, fmt.Errorf("%w: %w", ErrGone, err)
	}
	return newReading(info, table), nil
}
