package ipxe

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/script/env"
)

func gzipped(t *testing.T, content string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, err := io.WriteString(w, content)
	equal(t, "packing", errors.Join(err, w.Close()), nil)
	return b.String()
}

func TestImages(t *testing.T) {
	for _, c := range []struct{ name, script, cmdline, initrds string }{
		{"in order", "initrd b\nkernel vmlinuz x=1\nmodule a\nimgfetch c\nboot", "x=1", "B A C"},
		{"chain", "initrd a\nchain vmlinuz x=1", "x=1", "A"},
		{"img spelling", "imgfetch -n k vmlinuz\nimgload k\nimgargs k u=a?b&c;d\nimgfetch a\nimgexec k", "u=a?b&c;d", "A"},
		{"selected after its arguments", "imgfetch vmlinuz x=1\nimgfetch a\nimgload vmlinuz\nimgexec vmlinuz", "x=1", "A"},
		{"boot replaces arguments", "kernel --name=k vmlinuz x=1\nboot k y=2", "y=2", ""},
		{"imgargs clears arguments", "kernel -nk vmlinuz x=1\nimgargs k\nboot", "", ""},
		{"named without the query", "kernel vmlinuz?v=1\nimgargs vmlinuz x=1\nboot", "x=1", ""},
		{"initrd= is no filter", "initrd -n one a\ninitrd -n two b\nchain vmlinuz initrd=one", "initrd=one", "A B"},
		{"an optional initrd", "initrd gone || initrd c\ninitrd gone ||\nchain vmlinuz", "", "C"},
		{"imgfree by name", "initrd a\ninitrd b\nimgfree a\nchain vmlinuz", "", "B"},
		{"imgfree", "initrd a\nkernel vmlinuz old=1\nimgfree\ninitrd b\nboot || chain vmlinuz", "", "B"},
		{"wrapped", "initrd a /etc/a\ninitrd b /x/y/b mode=755 mkdir=-1\nchain vmlinuz", "", "A>/etc/a,0,0 B>/x/y/b,755,-1"},
		{"a script is no initrd", "chain sub/add\nchain vmlinuz", "", "A"},
		{"the last kernel is taken", "kernel vmlinuz x=1\nkernel -n k vmlinuz?2 x=2\nboot", "x=2", ""},
		{"imgextract", "imgextract --name z z.gz\ninitrd a\nchain vmlinuz", "", "Z A"},
		{"imgextract drops the extension", "imgextract z.gz\nimgargs z /z\nchain vmlinuz", "", "Z>/z,0,0"},
		{"a failed imgextract leaves nothing", "imgextract a || initrd b\nchain vmlinuz", "", "B"},
		{"the answer to a HEAD is no initrd", "params -m HEAD\nimgfetch a##params\ninitrd b\nchain vmlinuz", "", "B"},
		{"imgset", "imgset v a\nchain vmlinuz v=${v}", "v=A", ""},
		{"digests", "md5sum --set h a\nimgfree\nchain vmlinuz h=${h}", "h=7fc56270e7a70fa81a5935b72eacbe29", ""},
		{"a retry keeps one copy", ":l initrd a\ninc i\niseq ${i} 3 || goto l\nchain vmlinuz", "", "A"},
		{"an empty word leaves its space", "chain vmlinuz a ${x} b", "a  b", ""},
	} {
		r := newRig(files{"sub/add": "#!ipxe\ninitrd ../a", "z.gz": gzipped(t, "Z")})
		r.boot(t, c.script)
		equal(t, c.name, r.cmdline, c.cmdline)
		equal(t, c.name, strings.Join(r.initrds, " "), c.initrds)
	}
}

func TestURLs(t *testing.T) {
	for location, want := range map[string]string{
		"x":                         "http://192.0.2.1/d/e/x",
		"../x?a=1&b=2;c":            "http://192.0.2.1/d/x?a=1&b=2;c",
		"/x":                        "http://192.0.2.1/x",
		"?again=1":                  "http://192.0.2.1/d/e/s?again=1",
		"ipxe.cfg-${mac}":           "http://192.0.2.1/d/e/ipxe.cfg-00:02:c9:aa:00:11",
		"${mac}":                    "http://192.0.2.1/d/e/00:02:c9:aa:00:11",
		"tftp://${next-server}/x":   "tftp://192.0.2.1/x",
		"x?s=${switch-name}":        "http://192.0.2.1/d/e/x?s=rack%207%20leaf",
		"x?h=${hostname}&z=1":       "http://192.0.2.1/d/e/x?h=a%26b=%23c&z=1",
		"x?h=${hostname:uristring}": "http://192.0.2.1/d/e/x?h=a%26b%3D%23c",
		"100%/%41":                  "http://192.0.2.1/d/e/100%25/%41",
		"x#sha256=00":               "http://192.0.2.1/d/e/x#sha256=00",
		"${cwduri}x":                "http://192.0.2.1/d/e/x",
	} {
		r := newRig(files{"d/e/s": "#!ipxe\nimgfetch " + location + " ||"}).option(12, "a&b=#c")
		r.output(t, "chain d/e/s?q=1")
		equal(t, location, r.requests[2].URL.String(), want)
	}
}

func TestRelativeURLsFollowARedirect(t *testing.T) {
	r := newRig(nil)
	r.host.OnFetch = func(ctx context.Context, req env.Request) (*payload.File, error) {
		f, err := r.fetch(ctx, req)
		if err == nil {
			f.URL = &url.URL{Scheme: "https", Host: "mirror", Path: "/moved/boot.ipxe"}
		}
		return f, err
	}
	r.output(t, "imgfetch x ||")
	equal(t, "URL", r.urls(), "https://mirror/moved/x")
}

func TestBootFileNames(t *testing.T) {
	for name, want := range map[string]string{
		"pxelinux.0":                             "tftp://192.0.2.1/pxelinux.0",
		"/abs/file":                              "tftp://192.0.2.1//abs/file",
		"odd name?#":                             "tftp://192.0.2.1/odd%20name%3F%23",
		"from-proxy":                             "tftp://192.0.2.2/from-proxy",
		"http://h/ipxe/${mac:hexhyp}?a=${asset}": "http://h/ipxe/00-02-c9-aa-00-11?a=No%20Asset%20Tag",
	} {
		r := newRig(nil)
		r.Node.SMBIOS = map[string]string{"asset": "No Asset Tag"}
		r.Node.Links[0].Proxy = env.Reply{NextServer: "192.0.2.2", BootFile: "from-proxy"}
		u, err := BootURL(r.Node, name)
		equal(t, name, fmt.Sprint(u, err), want+" <nil>")
	}
	_, err := BootURL(env.Node{}, "pxelinux.0")
	failsWith(t, "no server", err, "no next-server")
}

func TestRequestOptions(t *testing.T) {
	r := newRig(nil)
	r.output(t, "params\nparam mac ${mac}\nparam --header X-Rack 7 b\nimgfetch --timeout 1500 a##params\nimgfetch b##params")
	first, second := r.requests[1], r.requests[2]
	equal(t, "timeout", first.Timeout, 1500*time.Millisecond)
	equal(t, "first", fmt.Sprint(first.URL, first.Form, first.Header), "http://192.0.2.1/a [{mac 00:02:c9:aa:00:11}] [{X-Rack 7 b}]")
	equal(t, "the list is used up", len(second.Form), 0)

	err := newRig(nil).option(17, "a\r\nHost: b").run(t, "params\nparam --header X ${root-path}")
	failsWith(t, "a line break", err, "a header may not hold a line break")
}

func TestRequestMethod(t *testing.T) {
	r := newRig(nil)
	r.output(t, "params --method head\nimgfetch a##params\nimgfetch b##params")
	equal(t, "methods", r.requests[1].Method+","+r.requests[2].Method, "HEAD,")
	failsWith(t, "a body", newRig(nil).run(t, "params -m HEAD\nparam a b\nimgfetch a##params"), "a HEAD cannot carry form fields")
	failsWith(t, "another method", newRig(nil).run(t, "params -m DELETE"), "must be GET, HEAD, POST or PUT")
}

func TestARefusedKernelCanBeCaught(t *testing.T) {
	r := newRig(nil)
	r.host.OnBoot = func(ctx context.Context, e payload.Entry, node env.Node) error {
		if e.Cmdline == "first" {
			return errors.New("refused")
		}
		return r.load(ctx, e, node)
	}
	r.boot(t, "initrd a\nchain vmlinuz first || chain vmlinuz second")
	equal(t, "boot", fmt.Sprint(r.cmdline, r.initrds), "second[A]")
}

func TestAnAbortCannotBeCaught(t *testing.T) {
	r, forged := newRig(nil), errors.New("bad signature")
	r.host.OnBoot = func(context.Context, payload.Entry, env.Node) error { return env.Abort(forged) }
	if err := r.run(t, "chain vmlinuz || exit"); !errors.Is(err, forged) {
		t.Error(err)
	}
}

func TestAnotherLoaderGetsItsOptions(t *testing.T) {
	r := newRig(files{"pxelinux.0": "\xea PXELINUX 6.04" + strings.Repeat("\x00", 2048)})
	var got string
	r.host.OnBoot = func(_ context.Context, _ payload.Entry, node env.Node) error {
		got = node.TextOption(209) + " " + node.TextOption(210)
		return nil
	}
	r.boot(t, "set 209:string nodes/n01\nset 210:string http://${next-server}/tftp/\nchain pxelinux.0")
	equal(t, "options", got, "nodes/n01 http://192.0.2.1/tftp/")
}

func TestAnotherLoaderGetsTheSettingsThatChanged(t *testing.T) {
	for script, want := range map[string]string{
		"": "",
		"set next-server 192.0.2.2\nset filename a/b.0":                     "next-server=192.0.2.2 filename=a/b.0",
		"set netX/filename a/b.0":                                           "next-server=192.0.2.1 filename=a/b.0",
		"set proxydhcp/next-server 192.0.2.2\nset proxydhcp/filename a/b.0": "next-server=192.0.2.2 filename=a/b.0",
	} {
		r := newRig(files{"pxelinux.0": "\xea PXELINUX 6.04" + strings.Repeat("\x00", 2048)})
		var got []string
		r.host.OnBoot = func(_ context.Context, _ payload.Entry, node env.Node) error {
			if reply := node.Links[node.Boot].BootReply(); node.Redirected {
				got = []string{"next-server=" + reply.NextServer, "filename=" + reply.BootFile}
			}
			return nil
		}
		r.boot(t, script+"\nchain pxelinux.0")
		equal(t, script, strings.Join(got, " "), want)
	}
}

func TestImgtrust(t *testing.T) {
	const verified = "kernel vmlinuz\nimgverify vmlinuz good\n"
	for script, want := range map[string]string{
		"imgtrust\n" + verified + "boot":                          "",
		"imgtrust\nimgtrust --allow\nchain vmlinuz":               "",
		"imgtrust\nimgfetch s\nimgverify s good\nchain s":         "/s line 2: exit",
		"imgtrust\nchain vmlinuz":                                 errUntrusted.Error(),
		"imgtrust\nchain s":                                       errUntrusted.Error(),
		"imgtrust\nchain --replace s":                             errUntrusted.Error(),
		"imgtrust\n" + verified + "imgverify vmlinuz a ||\nboot":  errUntrusted.Error(),
		"imgtrust\n" + verified + "imgfree\nchain vmlinuz":        errUntrusted.Error(),
		"imgtrust --permanent\nimgtrust --allow":                  "an earlier imgtrust was --permanent",
		"kernel vmlinuz\nimgverify vmlinuz a":                     `imgverify: "vmlinuz": forged`,
		"kernel vmlinuz\nimgverify --signer someone vmlinuz good": "forged",
	} {
		r := newRig(files{"good": "signature", "s": "#!ipxe\nexit"})
		r.host.OnVerify = func(_ context.Context, _, signature *payload.File, signer string) error {
			if signature.Size() != int64(len("signature")) || signer != "" {
				return errors.New("forged")
			}
			return nil
		}
		if want != "" {
			failsWith(t, script, r.run(t, script), want)
			continue
		}
		r.boot(t, script)
		equal(t, "initrds", len(r.initrds), 0)
	}
}
