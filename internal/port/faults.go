package port

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/errs"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/ipoib"
	"github.com/ibboot/ibboot/smc"
)

// Facts are what is known about one port on its way to having carrier.
type Facts struct {
	Port      smc.Info
	Want      smc.PKey       // zero for the key at index 0
	Neighbour *smc.Neighbour // nil if unknown
	Group     *smc.Group     // nil if not looked up, or GroupErr
	GroupErr  error

	// Why a port that is Down may be healthy.
	Training bool   // it was switched on less than trainingTime ago
	Beside   string // another port, which has a link
}

// trainingTime is how long a healthy link may take to come up.
const trainingTime = 30 * time.Second

// NoAdapter explains why there is no port to try. Wanted is the port option,
// present the ports that it passed over, and obstacles what is wrong with each
// adapter that offers none.
func NoAdapter(wanted []string, present []smc.Port, obstacles []*report.Fault) *report.Fault {
	f := report.NewFault(report.NoAdapter, "there is no RDMA port")
	if len(wanted) > 0 {
		f.Cause = "no port matches " + strings.Join(wanted, ",")
	}
	for _, p := range present {
		f.Cause += fmt.Sprintf("; there is %v (%s, GUID %v)", p, p.LinkLayer, p.GUID)
	}
	if len(present) > 0 && len(wanted) > 0 {
		f.Next = append(f.Next, "correct the port option, or leave it out to try every port")
	}
	for _, obstacle := range obstacles {
		f.Cause += "; " + obstacle.Cause
		for _, next := range obstacle.Next {
			if !slices.Contains(f.Next, next) {
				f.Next = append(f.Next, next)
			}
		}
	}
	if f.Next == nil {
		f.Next = []string{"check that the adapter is seated and enabled in the firmware set-up, and that its driver is loaded"}
	}
	return f
}

// Diagnose returns the lowest fault that the facts show, or nil if they show none.
func Diagnose(f Facts) *report.Fault {
	port := f.Port
	switch {
	case port.State == smc.Down:
		return noLink(f)
	case port.LinkLayer == smc.Ethernet:
		return nil
	case port.State != smc.Active:
		return noSM(f)
	}
	key, ok := port.Partition(f.Want)
	switch {
	case !ok:
		return pkeyMissing(f)
	case errors.Is(f.GroupErr, smc.ErrNoGroup):
		return report.NewFault(report.NoGroup, fmt.Sprintf("partition %v has no IPoIB broadcast group", key),
			fmt.Sprintf("add the ipoib flag to the partition in the subnet manager's partitions.conf: NAME=%v,ipoib:...", key&^0x8000),
			"or boot with ibboot.create-group=on, which fixes the group's rate and MTU for every node")
	case errors.Is(f.GroupErr, smc.ErrNoAnswer):
		return report.NewFault(report.NoSM, fmt.Sprintf("waiting for a subnet manager: the port is Active, but the one at LID %d does not answer queries", port.SMLID),
			"check that it is running (sminfo); a standby can take 40 s to take over")
	case f.Group != nil && f.Group.Mismatch():
		return groupMismatch(key, *f.Group, port)
	}
	return nil
}

// A virtual function has no cable of its own, and is Down until its host says
// otherwise.
const setUpVirtual = "this is a virtual function: on its host, give it a node and a port GUID and set its policy to follow"

func noLink(f Facts) *report.Fault {
	port := f.Port
	cause := fmt.Sprintf("waiting for a link: the port is Down (%s), GUID %v", port.Physical, port.GUID)
	switch {
	case port.Virtual && port.LinkLayer == smc.InfiniBand:
		return report.NewFault(report.NoLink, cause, setUpVirtual, "then check that the host's own port is Active")
	case port.Physical == smc.Disabled:
		return report.NewFault(report.NoLink, cause, f.linkAdvice("check the cable, then enable the port (ibportstate) or see why its driver switched it off (dmesg)"))
	}
	return report.NewFault(report.NoLink, cause, f.linkAdvice("check the cable at both ends, and that the switch has power and its port is enabled"))
}

// noCarrier explains an Ethernet interface that has no carrier.
func noCarrier(name string, f Facts) *report.Fault {
	return report.NewFault(report.NoLink, "waiting for a link: "+name+" has no carrier",
		f.linkAdvice("check the cable at both ends, and that the switch port is enabled and runs Ethernet"))
}

// linkAdvice returns the advice for a broken link, unless the port may be healthy.
func (f Facts) linkAdvice(broken string) string {
	switch {
	case f.Beside != "":
		return fmt.Sprintf("nothing if this port is unused, as %s has a link; otherwise see that it is connected", f.Beside)
	case f.Training:
		return fmt.Sprintf("wait: a link can take %v to train", trainingTime)
	}
	return broken
}

// noteSlowLink describes a link that runs below its port's best.
func noteSlowLink(log report.Logger, port smc.Info) {
	switch {
	case port.LostLanes():
		log.Warnf("the link trained at %v, but the port supports %v; check the cable and the switch port", port.Rate, port.SupportedRate)
	case port.Degraded():
		log.Printf("the link runs at %v and the port supports %v, as is usual behind an older switch", port.Rate, port.SupportedRate)
	}
}

func noSM(f Facts) *report.Fault {
	cause := fmt.Sprintf("waiting for a subnet manager: the link is up, but port %v is %s", f.Port.GUID, f.Port.State)
	if f.Neighbour != nil {
		cause += fmt.Sprintf("; the cable reaches %v", f.Neighbour)
	}
	if f.Port.Virtual && f.Port.GUID == 0 {
		return report.NewFault(report.NoSM, cause, setUpVirtual)
	}
	return report.NewFault(report.NoSM, cause, "start a subnet manager (opensm) on this fabric; if one runs, check its log and that it can reach that switch")
}

func pkeyMissing(f Facts) *report.Fault {
	wanted := fmt.Sprintf("partition %v is not in the port's table", f.Want)
	if f.Want == 0 {
		wanted = "index 0 of the port's partition table is empty"
	}
	return report.NewFault(report.PKeyMissing, fmt.Sprintf("%s, which holds %s", wanted, spellKeys(f.Port.PKeys)),
		fmt.Sprintf("add port %v to the partition in the subnet manager's partitions.conf, and have it sweep (SIGHUP)", f.Port.GUID),
		"or set ibboot.pkey to a key in the table")
}

// spellKeys spells a partition table.
func spellKeys(keys []smc.PKey) string {
	if len(keys) == 0 {
		return "no key"
	}
	return strings.Trim(fmt.Sprint(keys), "[]")
}

func groupMismatch(key smc.PKey, g smc.Group, port smc.Info) *report.Fault {
	f := report.NewFault(report.GroupMismatch, fmt.Sprintf("the broadcast group of partition %v needs %s; the port has %s",
		key, rateAndMTU(g.Gbps, g.MTU), rateAndMTU(g.PortGbps, g.PortMTU)))
	if g.Gbps > g.PortGbps && port.LostLanes() {
		f.Next = append(f.Next, fmt.Sprintf("the link trained at %v but supports %v: reseat or replace the cable", port.Rate, port.SupportedRate))
	}
	f.Next = append(f.Next, "lower rate= or mtu= for the partition in partitions.conf, and restart the subnet manager")
	return f
}

// rateAndMTU leaves out a figure that is unknown.
func rateAndMTU(gbps float64, mtu int) string {
	switch {
	case gbps == 0:
		return fmt.Sprintf("MTU %d", mtu)
	case mtu == 0:
		return fmt.Sprintf("%g Gb/s", gbps)
	}
	return fmt.Sprintf("%g Gb/s and MTU %d", gbps, mtu)
}

// joining describes a port that has no carrier although nothing is known to be
// wrong. The kernel's own retries can be 16 s apart.
func joining(name string, f Facts) *report.Fault {
	cause := "waiting for " + name + " to join its broadcast group"
	if f.GroupErr != nil {
		cause += fmt.Sprintf("; looking it up failed: %v", f.GroupErr)
	}
	return report.NewFault(report.NoCarrier, cause, "if this lasts a minute, look for refused joins in the subnet manager's log")
}

const readKernelLog = "look for the driver's reason in the kernel's log (dmesg)"

// explain adds advice to the errors of packages smc and ipoib.
func explain(err error) error {
	switch {
	case errs.Has[*ipoib.PKeyError](err):
		return report.NewFault(report.PKeyMissing, err.Error(), "add the port to the partition in the subnet manager's partitions.conf")
	case errors.Is(err, ipoib.ErrNoGUID):
		return report.NewFault(report.NoAdapter, err.Error(), "on its host, give the virtual function a node and a port GUID")
	case errors.Is(err, ipoib.ErrNoInterface):
		return report.NewFault(report.NoAdapter, err.Error(), "load ib_ipoib, or build it into the image")
	case errors.Is(err, smc.ErrGone), errors.Is(err, unix.ENODEV):
		return report.NewFault(report.NoAdapter, err.Error(), readKernelLog)
	}
	return err
}
