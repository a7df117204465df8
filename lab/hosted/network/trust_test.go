package network

import (
	"cmp"
	"regexp"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/fetch/trust"
	"github.com/ibboot/ibboot/internal/image"
	"github.com/ibboot/ibboot/lab/fixture"
	"github.com/ibboot/ibboot/lab/netns"
)

// builtIn wraps a command so that it sees settings as its image's, in a private /etc.
func builtIn(t *testing.T, settings image.Config, command []string) []string {
	encoded, err := settings.Encode()
	check(t, err)
	const install = `mount -t tmpfs tmpfs /etc && install -D "$0" /` + image.Path + ` && exec "$@"`
	return append([]string{"unshare", "--mount", "--propagation", "private", "sh", "-c", install, fixture.TempFile(t, string(encoded))}, command...)
}

func TestNoWayRoundTheKeys(t *testing.T) {
	t.Parallel()
	ours, theirs := fixture.NewSite(t), fixture.NewSite(t)
	key, err := trust.ParseKey([]byte(fixture.ReadFile(t, ours.Key)))
	check(t, err)
	locked := image.Config{Keys: []string{key}, CA: fixture.ReadFile(t, ours.CA)}
	lenient := locked
	lenient.HTTPSScripts = true
	const httpsURL = "https://" + netns.HeadAddr

	signed := ours.Sign(stock)
	script := func(text string) fixture.Files { return ours.Sign(fixture.Files{"boot.ipxe": "#!ipxe\n" + text}) }
	unsigned := fixture.Files{"other": stock["boot.ipxe"], "extra": "data", "busy": "data", "other-kernel": stock["kernel"]}
	// ipxe.lkrn has a kernel's header, so it would load if it were ever run.
	unsigned["ipxe.lkrn"], unsigned["pxelinux.0"] = fixture.ReadTool(t, "/boot/ipxe.lkrn"), fixture.ReadTool(t, "/usr/lib/PXELINUX/pxelinux.0")
	unsigned["with-data"] = "#!ipxe\ninitrd data:,text /etc/text\nboot kernel"
	menu := fixture.Files{"menu": "DEFAULT kernel initrd=initrd"}
	const toMenu = "dhcp-option=209,menu"
	for name, c := range map[string]struct {
		settings image.Config
		server   *fixture.Site
		files    fixture.Files
		dnsmasq  string
		options  string
		want     string // empty if it boots
	}{
		"all signed":          {},
		"a bit of the script": {files: fixture.Files{"boot.ipxe": fixture.Flip(stock["boot.ipxe"])}, want: "bad-signature: .*/boot.ipxe"},
		"a bit of the kernel": {files: fixture.Files{"kernel": fixture.Flip(stock["kernel"])}, want: "bad-signature: .*/kernel"},
		"a bit of the initrd": {files: fixture.Files{"initrd": fixture.Flip(stock["initrd"])}, want: "bad-signature: .*/initrd"},
		"another site's key":  {files: theirs.Sign(stock), want: "bad-signature: .*trusts only"},
		"url to a script":     {options: "-url " + headURL + "/other", want: "bad-signature: .*/other"},
		"url to a kernel":     {options: "-url " + headURL + "/other-kernel", want: "bad-signature: .*/other-kernel"},
		"url with a digest":   {options: "-url " + headURL + "/other#sha256=" + fixture.Hash(unsigned["other"]), want: "bad-signature: .*/other"},
		"append":              {options: "-append init=/bin/sh", want: "bad-signature: .*append"},
		"a chained script":    {files: script("chain other || boot kernel"), want: "bad-signature: .*/other"},
		"a caught pin":        {files: script("boot kernel#sha256=" + fixture.Hash("x") + " || boot kernel"), want: "bad-signature: .*SHA-256"},
		"a caught pin, nested": {files: ours.Sign(fixture.Files{
			"boot.ipxe": "#!ipxe\nchain config.ipxe || boot kernel", "config.ipxe": "#!ipxe\nboot kernel#sha256=" + fixture.Hash("x"),
		}), want: "bad-signature: .*SHA-256"},
		"a caught imgverify":   {files: script("kernel kernel\nimgverify kernel initrd || boot kernel"), want: "bad-signature: "},
		"a signature withheld": {files: script("chain --timeout 500 busy || boot kernel"), want: "/busy.*its signature"},
		"a caught text initrd": {settings: lenient, files: script("kernel kernel\ninitrd " + httpsURL + "/extra\nboot || imgfree\nboot kernel"), want: "bad-signature: "},
		"a caught imgextract":  {settings: lenient, files: script("imgextract " + httpsURL + "/extra || boot kernel"), want: "bad-signature: "},
		"a wrapped file":       {files: script("kernel kernel\ninitrd extra /init\nboot"), want: "bad-signature: .*/extra"},
		"a signed data: URL":   {files: script("imgset more data:,quiet\ninitrd initrd\nboot kernel ${more}")},
		"DHCP's data: URL":     {files: script("initrd ${root-path} /init ||\nboot kernel"), dnsmasq: `dhcp-option=17,"data:,x"`, want: "bad-signature: .*data: URL"},
		"an HTTPS data: URL":   {settings: lenient, options: "-url " + httpsURL + "/with-data", want: "bad-signature: "},
		"a data: URL for iPXE": {settings: lenient, files: fixture.Files{
			"menu": "DEFAULT ipxe.lkrn initrd data:,text /init && boot " + headURL + "/kernel", "ipxe.lkrn.minisig": ours.Sign(fixture.Files{"f": unsigned["ipxe.lkrn"]})["f.minisig"],
		}, options: "-url " + httpsURL + "/menu", want: "bad-signature: .*not a kernel or initrd"},
		"a HEAD needs no signature": {files: script("params -m HEAD\nimgfetch extra##params && initrd initrd\nboot kernel")},
		"imgtrust --allow":          {files: script("imgtrust --allow ||\nboot other-kernel"), want: "bad-signature: .*/other-kernel"},
		"DHCP's own argument":       {files: script("boot kernel root=${root-path}"), dnsmasq: `dhcp-option=17,"x init=/bin/sh"`, want: "bad-s"},
		"DHCP's own command":        {files: script("${root-path} kernel"), dnsmasq: "dhcp-option=17,boot", want: "bad-s"},
		"an unsigned loader":        {files: ours.Sign(menu), dnsmasq: toMenu, options: "-url " + headURL + "/pxelinux.0"},
		"its unsigned config":       {files: menu, dnsmasq: toMenu, options: "-url " + headURL + "/pxelinux.0", want: "bad-signature: .*/menu"},
		"a loader is not run":       {options: "-url " + headURL + "/ipxe.lkrn", want: "not-a-kernel: .*only firmware can start"},
		"HTTPS alone":               {options: "-url " + httpsURL + "/other", want: "bad-signature: .*/other"},
		"HTTPS scripts":             {settings: lenient, options: "-url " + httpsURL + "/other"},
		"HTTPS scripts, HTTP":       {settings: lenient, options: "-url " + headURL + "/other", want: "bad-signature: .*/other"},
		"HTTPS scripts, moved":      {settings: lenient, options: "-url " + httpsURL + "/moved", want: "bad-signature: "},
		"HTTPS kernel":              {settings: lenient, options: "-url " + httpsURL + "/other-kernel", want: "bad-signature: .*/other-kernel"},
		"HTTPS, another CA":         {settings: lenient, server: theirs, options: "-url " + httpsURL + "/other", want: "certificate"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if !c.settings.Locked() {
				c.settings = locked
			}
			pem := cmp.Or(c.server, ours).Server
			head, node := netns.Pair(t)
			head.Nginx(publish(t, signed, unsigned, c.files), "listen 443 ssl; ssl_certificate "+pem+"; ssl_certificate_key "+pem+";",
				"location = /moved { return 302 "+headURL+"/other; } location = /busy.minisig { return 503; }")
			head.Dnsmasq(pool, bootFile, c.dnsmasq)
			command := builtIn(t, c.settings, dryRun(t, strings.Fields(c.options)...))
			if c.want == "" {
				boots(t, node, command)
			} else if log := fails(t, node, command); !regexp.MustCompile(c.want).MatchString(log) {
				t.Errorf("%q is missing from:\n%s", c.want, log)
			}
		})
	}
}

// A plan trusts the machine's own CAs, and a node built without -ca has none.
func TestAPlanSaysWhenItTrustsMoreThanANode(t *testing.T) {
	t.Parallel()
	site := fixture.NewSite(t)
	head, node := netns.Pair(t)
	node.AddAddr(eth0, "192.0.2.2/24")
	head.Nginx(publish(t, stock), "listen 443 ssl; ssl_certificate "+site.Server+"; ssl_certificate_key "+site.Server+";")
	plan := []string{"env", "SSL_CERT_FILE=" + site.CA, fixture.Program(t, "./cmd/ibboot"), "plan", "-arch", "amd64", "https://" + netns.HeadAddr + "/boot.ipxe"}
	for ca, warnings := range map[string]int{"": 1, fixture.ReadFile(t, site.CA): 0} {
		command := builtIn(t, image.Config{CA: ca}, plan)
		if _, log, err := node.Exec(command[0], command[1:]...); err != nil || strings.Count(log, "mkibboot -ca") != warnings {
			t.Errorf("want %d warnings; %v\n%s", warnings, err, log)
		}
	}
}
