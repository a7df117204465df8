package handoff

import "regexp"

const remoteURL = `(https?|t?ftp|nfs4?|torrent):`

// networkUse matches an argument that the initramfs cannot obey without a network.
var networkUse = regexp.MustCompile(`^(` +
	// The kernel, dracut and initramfs-tools.
	`(ip|netroot|nfsroot|nbdroot|iscsiroot)=|boot=nfs$|rd\.nvmf\.discover=(tcp|rdma)|` +
	`root=((live:|squash:)?` + remoteURL + `|(/dev/nfs|nfs4?|dhcp6?|wwinit)$|(iscsi|nbd|cifs|wwinit):|(\d+\.){3}\d+:|\[)|` +
	// Live images and installers.
	`(live\.updates|fetch|httpfs|inst\.(repo|stage2|ks)|coreos\.live\.rootfs_url)=` + remoteURL + `|netboot=(nfs|cifs|url)` +
	`)`)

// needsNetwork reports whether the initramfs has to bring up a network.
func (e *editor) needsNetwork() bool {
	if need, asked := e.value("rd.neednet"); asked && need != "0" && need != "no" && need != "off" {
		return true
	}
	for _, a := range e.args {
		if networkUse.MatchString(a.name + "=" + a.value) {
			return true
		}
	}
	return false
}
