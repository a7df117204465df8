package rootimage

import (
	"fmt"
	"strings"
	"testing"
)

func TestFind(t *testing.T) {
	for line, want := range map[string]string{
		"a root=live:http://h/r.img b":                   "root=live: http://h/r.img",
		`imgurl="http://h:80//i/root.gz"`:                "imgurl= http://h:80//i/root.gz",
		"coreos.live.rootfs_url=https://h/r":             "coreos.live.rootfs_url= https://h/r",
		"root=squash:http://h/a fetch=tftp://h/b":        "root=squash: http://h/a, fetch= tftp://h/b",
		"root=live:http://h/old root=live:http://h/new":  "root=live: http://h/new",
		"root=live:http://h/r root=/dev/sda1":            "",
		"root=live:CDLABEL=x xfetch=http://h/r imgurl= ": "",
		"root=live:ftp://h/r":                            "root=live: <nil>",
		"fetch=file:///etc/passwd":                       "fetch= <nil>",
		"root=wwinit wwinit.uri=http://h/provision/a":    "root=wwinit <nil>",
	} {
		var got []string
		for _, image := range Find(line) {
			got = append(got, fmt.Sprint(image.Argument, " ", image.URL))
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%s gives %q, want %q", line, got, want)
		}
	}
}

func FuzzFind(f *testing.F) {
	f.Add(`root=live:http://h/r "imgurl=a://" root=wwinit`)
	f.Fuzz(func(t *testing.T, line string) {
		for _, image := range Find(line) {
			if (image.URL == nil) == (image.WhyNoURL == "") {
				t.Errorf("%+v needs either a URL or a reason", image)
			}
		}
	})
}
