package text

import (
	"encoding/base64"
	"encoding/hex"
	"math/rand/v2"
	"strings"
	"testing"
)

const (
	machineID = "0123456789abcdef0123456789abcdef"
	digest    = machineID + machineID
	storeHash = "q7xw0c5dnk2y8mzj4lrb1v9sfh3gp6ia"
)

func TestAFileThatIsNamedByAHashIsShown(t *testing.T) {
	for _, path := range []string{
		"boot/vmlinuz-0-rescue-" + machineID,
		"initramfs-0-rescue-" + machineID + ".img",
		"loader/entries/" + machineID + "-5.14.0-427.el9.x86_64.conf",
		"boot/" + machineID + "/6.1.0-18-amd64/linux",
		machineID + "/0-rescue/initrd",
		"nix/store/" + storeHash + "-linux-6.6.30/bzImage",
		"EFI/nixos/" + storeHash + "-initrd-linux-6.6.30-initrd.efi",
		"ostree/rhcos-" + digest + "/vmlinuz-5.14.0",
		"ostree/boot.1/fedora/x-" + digest + ".0/initramfs.img",
		"images/node-" + digest[:40] + ".squashfs",
		"images/" + digest + ".cpio.gz",
		"v2/node/blobs/sha256:" + digest,
		"blobs/sha256/" + digest,
		"CentOS-7-x86_64-GenericCloud-2009v2/vmlinuz-3.10.0-1160.el7.x86_64",
		"images/RHEL9u4-MLNX_OFED24v10-cuda12-A100x8.img",
		"CentOS-Stream-9-BaseOS/vmlinuz",
	} {
		if got := Brief(path); got != `"`+path+`"` {
			t.Errorf("%s is quoted as %s", path, got)
		}
		for _, url := range []string{path, "tftp://head/" + path} {
			if got := HideURL(url); got != url {
				t.Errorf("%s gives %s", url, got)
			}
		}
	}
}

func TestATokenThatLooksLikeAHashIsHidden(t *testing.T) {
	for _, path := range []string{
		machineID + "/boot.ipxe",
		machineID + "/9.4/vmlinuz",
		machineID + "/8.10.0/os/linux",
		"boot/" + machineID,
		machineID + ".ipxe",
		"token-" + machineID + "/vmlinuz",
		"vmlinuz-key-" + machineID,
		"auth/node-" + machineID + "/vmlinuz",
		"secrets/" + digest + ".img",
		"ghp_" + machineID + "/vmlinuz",
		"node-" + machineID + "0/vmlinuz",
		"node-" + machineID + "-Zq8xK2mPvR7tW4nB9cLd3FhJ",
		"token=" + machineID + "/k",
		"t=" + machineID + "/k",
		"vmlinuz?image-" + machineID,
		"vmlinuz?id=image-" + machineID,
		"node-" + storeHash + "/k",
	} {
		if got := HideURL("http://head/" + path); strings.Contains(got, machineID) || strings.Contains(got, storeHash) {
			t.Errorf("%s gives %s", path, got)
		}
	}
}

func TestRandomTokensAreHidden(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 2000 {
		raw := make([]byte, 32)
		for i := range raw {
			raw[i] = byte(random.Uint32())
		}
		for _, token := range []string{hex.EncodeToString(raw[:16]), hex.EncodeToString(raw), base64.RawURLEncoding.EncodeToString(raw)} {
			if got := HideURL("http://head/boot/" + token + "/vmlinuz"); got != "http://head/boot/***/vmlinuz" {
				t.Errorf("got %s", got)
			}
		}
	}
}
