// Package ipconfig stands in for klibc's ipconfig in a booted initramfs-tools
// initrd. That program refuses an InfiniBand interface, and the initrd has no
// other that can take a lease on one.
package ipconfig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/handoff"
	"github.com/ibboot/ibboot/internal/lease/dhcp"
	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/internal/text"
)

// klibc is the real ipconfig, which is run for any interface but InfiniBand.
const klibc = "/bin/ipconfig"

// Main configures the interface that klibc's arguments name, or else the boot
// interface, and returns the exit status.
func Main(args []string, out io.Writer) int {
	status := 0
	logf := func(format string, args ...any) {
		if _, err := fmt.Fprintln(out, "ibboot ipconfig:", text.Escape(fmt.Sprintf(format, args...))); err != nil {
			status = 1
		}
	}
	if err := run(args, logf); err != nil {
		logf("%v", err)
		return 1
	}
	return status
}

func run(args []string, logf func(string, ...any)) error {
	line, err := os.ReadFile(handoff.IdentityPath)
	if err != nil {
		return err
	}
	bootDevice, identity, err := parseIdentity(string(line))
	if err != nil {
		return fmt.Errorf("%s: %w", handoff.IdentityPath, err)
	}
	r, err := parseArgs(args, bootDevice)
	if err != nil {
		return err
	}
	if r.device == bootDevice {
		if r.mtu, err = readMTU(handoff.MTUPath); err != nil {
			return err
		}
	}
	link, err := netif.Get(r.device)
	if err != nil {
		return err
	}
	if link.Type != unix.ARPHRD_INFINIBAND {
		return fmt.Errorf("running %s: %w", klibc, unix.Exec(klibc, append([]string{"ipconfig"}, args...), os.Environ()))
	}
	ctx := context.Background()
	if r.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, r.timeout)
		defer cancel()
	}
	return configure(ctx, r, identity, logf)
}

// configure leaves the interface up even if it fails. The initramfs tries again
// at once, and the subnet manager need not start over.
func configure(ctx context.Context, r request, identity dhcp.Identity, logf func(string, ...any)) error {
	if _, err := netif.Up(r.device); err != nil {
		return err
	}
	if err := netif.WaitCarrier(ctx, r.device); err != nil {
		return fmt.Errorf("%s has no carrier yet; that takes a link and a subnet manager: %w", r.device, err)
	}
	lease := r.static
	if lease == nil {
		var err error
		// With these classes, the server does not mistake the request for a boot loader's.
		lease, err = dhcp.Acquire(ctx, dhcp.Config{
			Interface: netif.Interface{Name: r.device}, Identity: identity, IPv6: r.method == "dhcp6", AnyOffer: true,
			VendorClass: "Linux ipconfig", UserClass: "initramfs", Arch: dhcp.NativeArch(), Logf: logf,
		})
		if err != nil {
			return err
		}
	}
	lease.MTU = cmp.Or(r.mtu, lease.MTU)
	if _, err := netif.Apply(r.device, lease.Settings, netif.Options{Log: report.Lines(func(line string) { logf("%s", line) })}); err != nil {
		return err
	}
	host := r.hostName(lease)
	if host != "" {
		if err := unix.Sethostname([]byte(host)); err != nil {
			logf("the host name %q: %v", host, err)
		}
	}
	logf("%s is %s", r.device, lease.Addr)
	// The file's presence tells the initramfs that all is done.
	path, draft := "/run/net-"+r.device+".conf", "/run/ibboot-"+r.device
	if err := os.WriteFile(draft, []byte(describe(r, lease)), 0o644); err != nil {
		return err
	}
	return os.Rename(draft, path)
}

func readMTU(path string) (int, error) {
	line, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	mtu, err := strconv.Atoi(strings.TrimSpace(string(line)))
	if err != nil {
		return 0, fmt.Errorf("%s: %w", path, err)
	}
	return mtu, nil
}

// parseIdentity reads the file at handoff.IdentityPath.
func parseIdentity(line string) (device string, id dhcp.Identity, err error) {
	fields := strings.Fields(line)
	if len(fields) < 2 {
		return "", id, errors.New("it should hold an interface, a client id and perhaps a MAC")
	}
	scheme, err := dhcp.ParseScheme(fields[1])
	if err != nil {
		return "", id, err
	}
	if len(fields) == 2 {
		id = dhcp.Ethernet(make([]byte, 6), scheme)
		id.Scheme = dhcp.RFC4390
		return fields[0], id, nil
	}
	mac, err := dhcp.ParseMAC(fields[2])
	return fields[0], dhcp.Ethernet(mac, scheme), err
}
