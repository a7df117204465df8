package report

// NextStep returns what to try when all that is known of a fault is its code, as
// on the head node. A node's own advice is more exact.
func NextStep(code string) string {
	if next, ok := nextSteps[code]; ok {
		return next
	}
	return "look the code up in docs/troubleshooting.md, and read one node's console or syslog"
}

const planOne = "run ibboot plan -guid GUID URL for one of them, which "

var nextSteps = map[string]string{
	BadOption:     "correct the ibboot.* kernel arguments, or the settings in the image; one node's console names the option",
	Stopped:       "raise the timeout option, which runs out before the boot ends",
	SystemError:   "read one node's console or syslog, which quotes the system's error",
	NoAdapter:     "check that the image holds ib_ipoib; one node's console says what is missing",
	NoLink:        "check the cables, since these links come and go",
	NoSM:          "start a subnet manager (opensm); if one runs (sminfo), check its log and that it can reach these switches",
	PKeyMissing:   "add these GUIDs to the partition in the subnet manager's partitions.conf and have it sweep (SIGHUP), or correct ibboot.pkey",
	NoGroup:       "add the ipoib flag to the partition in the subnet manager's partitions.conf",
	GroupMismatch: "look for links that trained low (iblinkinfo); if there are none, lower rate= or mtu= in partitions.conf",
	NoCarrier:     "look for refused joins in the subnet manager's log",
	NoDHCP:        "check that the DHCP server listens in the nodes' partition, and that it knows these MACs or has a pool",
	NoBootFile:    "have the DHCP server name a boot file for these MACs, or set ibboot.url",
	FetchFailed:   planOne + "names the URL that fails; then read the boot server's log",
	BadScript:     planOne + "names the file and the line; if it finds no fault, give the config's menu or prompt a timeout",
	NotAKernel:    planOne + "says what the file is",
	BadInitrd:     planOne + "says what is wrong with the initrd",
	TooLarge:      "make the image smaller; one node's console or syslog gives the size and the limit",
	BadSignature:  "sign the files again with a key that the image holds; one node's console or syslog names the file",
	KexecRefused:  "read the kernel's reason on one node's console or in syslog; under Secure Boot, check who signed the kernel",
	AskedToReboot: "the server tells these nodes to reboot: register these MACs, and give them an image; if they are registered, " + planOne + "shows what fails first",
	LocalBoot:     "the server tells these nodes to boot from a disk: register these MACs, or set them to boot from the network",
	DiskRefused:   "only the firmware can start these nodes' disks, and one node's console says why: put the disk first in their boot order, or see docs/disks.md",
}
