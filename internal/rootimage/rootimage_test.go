package rootimage

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/lab/fixture"
)

func TestFind(t *testing.T) {
	const mac, query = "00:02:c9:aa:00:11", "?assetkey=a+b&compress=gz&uuid=1"
	kernel, err := url.Parse("http://h/kernel/" + mac + "?assetkey=a%20b&uuid=1&other=2")
	fixture.Check(t, err)
	for line, want := range map[string]string{
		"a root=live:http://h/r.img b":                   "root=live: [http://h/r.img] true",
		`imgurl="http://h:80//i/rootimg.cpio.gz"`:        "imgurl= [http://h:80//i/rootimg.cpio.gz] true",
		"imgurl=http://h/init":                           "imgurl= [http://h/init] false",
		"coreos.live.rootfs_url=https://h/r":             "coreos.live.rootfs_url= [https://h/r] true",
		"root=squash:http://h/a fetch=tftp://h/b":        "root=squash: [http://h/a] false, fetch= [tftp://h/b] false",
		"root=live:http://h/old root=live:http://h/new":  "root=live: [http://h/new] true",
		"root=live:http://h/r root=/dev/sda1":            "",
		"root=live:CDLABEL=x xfetch=http://h/r imgurl= ": "",
		"root=live:ftp://h/r":                            "root=live: [] false",
		"fetch=file:///etc/passwd":                       "fetch= [] false",
		"root=wwinit":                                    "root=wwinit [] false",
		"root=wwinit:tmpfs wwinit.server=http://h wwinit.uri=http://h/provision/x wwid=" + mac: "root=wwinit [http://h/image/" + mac + query + "] true",
		"root=wwinit wwinit.uri=http://h/provision/a":                                          "root=wwinit [http://h/provision/a" + query + "&stage=image http://h/provision/a" + query + "&stage=container] true",
	} {
		var got []string
		for _, image := range Find(payload.Entry{Kernel: &payload.File{URL: kernel}, Cmdline: line}) {
			got = append(got, fmt.Sprint(image.Argument, " ", image.URLs, " ", image.CanPassOn()))
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%s gives %q, want %q", line, got, want)
		}
	}
}

func FuzzFind(f *testing.F) {
	f.Add(`root=live:http://h/r "imgurl=a://" root=wwinit`)
	f.Add(`imgurl=http://h/rootimg$(x)`)
	f.Fuzz(func(t *testing.T, line string) {
		for _, image := range Find(payload.Entry{Cmdline: line}) {
			if (len(image.URLs) == 0) == (image.WhyNoURL == "") {
				t.Errorf("%+v needs either a URL or a reason", image)
			}
			if image.CanPassOn() && strings.ContainsAny(image.deliver(image.URLs[0]).file, " $;&|'\"\n*") {
				t.Errorf("%+v puts outside text into a script", image)
			}
		}
	})
}

// Each initrd's part is played by a line of shell, in a folder that stands for its root.
func TestEachInitrdGetsTheImage(t *testing.T) {
	const (
		image    = "0123456789"
		cmdline  = ". ./var/lib/dracut/hooks/cmdline/*.sh; "
		preMount = ". ./lib/dracut/hooks/pre-mount/*.sh; "
		wwinit   = "root=wwinit wwinit.uri=http://h/provision/a"
		coreOS   = "coreos.live.rootfs_url=http://h/r"
	)
	for _, c := range []struct{ line, initrd, want string }{
		{"root=live:http://h/r", cmdline + `cat ${root#live:} etc/cmdline.d/*; echo ${root##*/}`, image + "rd.neednet=1\nroot.img"},
		{"root=live:http://h/r.ISO?a", cmdline + `echo ${root##*/}`, "root.iso"},
		{"root=live:http://h/r", "rm -f ibboot-root/*; " + cmdline + `echo ${root:-as written}`, "as written"},
		{"imgurl=http://h/rootimg.sfs", cmdline + "cat rootimg.sfs", image},
		{wwinit, preMount + "curl --get http://h/system/a; curl --get --data-urlencode compress=gz http://h/image/a; ls ibboot-root", "real\n" + image + "bin"},
		{wwinit, preMount + "curl --data-urlencode stage=runtime http://h/image/provision/a; curl --data-urlencode stage=image http://h/provision/a", "real\n" + image},
		{wwinit, preMount + "for stage in container system container; do curl \"http://h/provision/a?uuid=&stage=$stage&compress=gz\"; done", image + "real\nreal"},
		{coreOS, "PATH=$PWD/ibboot-root/bin:$PATH; curl --head --silent http://h/r; curl --silent --retry 5 http://h/r", image},
	} {
		for _, largestFile := range []int64{10, 9} {
			root := t.TempDir()
			file, err := payload.FromBytes("image", []byte(image))
			fixture.Check(t, err)
			found := Find(payload.Entry{Cmdline: c.line})[0]
			parts, err := found.deliver(found.URLs[0]).parts(file, largestFile, 4)
			fixture.Check(t, err)
			local := strings.NewReplacer(folder, root+folder, "/etc/", root+"/etc/", "/rootimg", root+"/rootimg")
			write := func(path, content string) {
				path = filepath.Join(root, path)
				fixture.Check(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o755)))
			}
			for _, part := range parts {
				content, err := io.ReadAll(part.File.Reader())
				fixture.Check(t, err)
				write(part.Path, local.Replace(string(content)))
			}
			write("real/curl", "#!/bin/sh\necho real\n")
			cmd := exec.Command("sh", "-c", "PATH=$PWD/real:$PATH; "+c.initrd)
			cmd.Dir = root
			if got, err := cmd.CombinedOutput(); err != nil || strings.TrimSpace(string(got)) != c.want || !IsAdded(parts[len(parts)-1]) {
				t.Errorf("%s in files of %d bytes: %s gives %q, %v", c.line, largestFile, c.initrd, got, err)
			}
			fixture.Check(t, payload.Entry{Initrds: parts}.CloseExcept(payload.Entry{}))
			if _, err := file.ReadAt(make([]byte, 1), 0); err == nil {
				t.Errorf("%s: closing the parts leaves the image open", c.line)
			}
		}
	}
}
