// Package connectx emulates a Mellanox ConnectX-5 in InfiniBand mode, well
// enough for Linux's own mlx5_core, mlx5_ib and ib_ipoib. Scenarios choose it
// with lab.Machine.ConnectX.
//
// It tests ibboot against the real driver, not against real firmware. It was
// written from the driver's source, so where the driver is silent it guesses.
//
// # How it fits together
//
// A [Card] runs in the test's process. Each port is a PCI function, which a
// [Transport] joins to the guest. The card's cable leads to ibswitch. One lock
// guards the card, and a command or a send is finished before the guest's write
// to the doorbell returns. The one exception is [Options.ActiveDuring].
//
// Commands are laid out by the kernel's mlx5_ifc.h, which [ReadLayouts] parses,
// so fields are named and not numbered. What that header lacks (registers,
// events, completions and work requests) has constants here, and is described
// in device.h, cq.h and qp.h beside it. The table in command.go lists every
// known command. When a new driver fails, look for refused commands in the
// card's log, which a failed scenario prints.
//
// A malformed command is refused, and a malformed work request fails its queue
// pair. Both are logged.
//
// # QEMU
//
// [Proxy] is the transport for QEMU's x-pci-proxy-dev, and [QTest] sends its
// interrupts. They work with QEMU 7.2 under TCG on amd64; KVM and arm64 are
// untried. The device is experimental, so try it before trusting a newer QEMU.
// A transport for vfio-user could replace it. There are three traps:
//
//   - The proxy blocks migration, so a snapshot cannot hold such a guest.
//   - The option -qtest aborts QEMU 7.2, while -object qtest works.
//   - With threaded TCG, QEMU drops a BAR access that overlaps another
//     processor's. The option thread=single cures that.
//
// # Guesses
//
// These behaviours are the model's own choice, and prove nothing about hardware:
//
//   - A slow function spends its time in the driver's first wait for the firmware,
//     in which the driver sleeps. A real one spreads it over many commands.
//   - A link starts to train at INIT_HCA, and reads as Polling until it is up.
//   - A port without a LID shows 65535.
//   - The M_Key is checked on the host's own SMPs when the driver asks for it.
//   - Each write of the node description sends one trap 144, if the port is
//     Active. It carries the port's capability mask, and is not repeated.
//   - An underlay QP checks Q_Keys.
//   - A packet that overflows its buffer costs that buffer, and the queue goes on.
//   - A crashed firmware keeps its link, and is ready at once after a reset.
//   - The vendor capability's semaphore is free again after one read.
//   - A virtual function has a LID of its own and needs no GRH. A real one shares
//     its physical function's LID, and sets grh_required. With that bit, Linux
//     sends no unicast unless the subnet manager gives paths a hop limit.
//
// # Not built
//
// There is no RC and no shared receive queue, and so no connected mode. There
// are no Ethernet ports, real SR-IOV, translated memory keys, IOMMU, page
// requests at run time, other traps, LMC, virtual lanes or counters.
package connectx
