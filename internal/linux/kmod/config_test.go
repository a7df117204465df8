package kmod

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/internal/linux/kmod/kmodtest"
	"github.com/ibboot/ibboot/internal/linux/rootfs"
	"github.com/ibboot/ibboot/internal/report"
)

func parametersIn(content string) (all []Parameter) {
	for _, d := range parseConfig("file", []byte(content)) {
		all = append(all, d.Parameters()...)
	}
	return all
}

func TestOptionsAsPeopleSaveThem(t *testing.T) {
	want := []Parameter{{"ib_ipoib", "a=1"}, {"ib_ipoib", "b=two words"}, {"ib_ipoib", "c"}}
	for _, content := range []string{
		"options ib_ipoib a=1 b=\"two words\" c\n",
		"\ufeff# it's 5\" \r\n\r\n\tOptions\tib-ipoib  a=1\r\noptions ib_ipoib \"b=two words\" c",
		"options ib_ipoib \\\r\n  a=1 b=\"two \\\nwords\" \\\n c # d=4\n",
		"# off: \\\noptions ib_ipoib z=9\noptions\noptions ib_ipoib\nblacklist ib_ipoib\noptions ib_ipoib a=1 b=\"two words\" c\\",
	} {
		if got := parametersIn(content); !slices.Equal(got, want) {
			t.Errorf("%q gives %q", content, got)
		}
	}
	if got := parseConfig("file", []byte("\na \\\nb\\\\\nc\n")); fmt.Sprint(got) != `[{file:2 a [b\]} {file:4 c []}]` {
		t.Errorf("parsed %v", got)
	}
}

// kmodTool runs one of kmod's programs, which only root has on its PATH.
func kmodTool(t *testing.T, name string, args ...string) string {
	t.Helper()
	out, err := exec.Command("/sbin/"+name, args...).Output()
	must(t, err)
	return string(out)
}

func TestFilesAreReadInModprobesOrder(t *testing.T) {
	dir := files{
		"etc/modprobe.d/b.conf": "options m b=etc \\\n joined=a\\\\b\n", "usr/lib/modprobe.d/b.conf": "options m b=hidden\n",
		"usr/lib/modprobe.d/a.conf": "options m a=lib\n", "usr/lib/modprobe.d/masked.conf": "options m masked=1\n",
		"etc/modprobe.d/c.conf.rpmsave": "options m c=old\n", "etc/modprobe.d/.d.conf": "options m d=hidden\n",
		"etc/modprobe.d/e.conf/f.conf": "options m e=directory\n", "opt/z": "options m z=linked\n",
	}.Write(t, t.TempDir())
	kmodtest.Links{"etc/modprobe.d/masked.conf": "/dev/null", "etc/modprobe.d/z.conf": "../../opt/z", "lib": "usr/lib"}.Write(t, dir)
	var want []string
	for line := range strings.Lines(kmodTool(t, "modprobe", "-c", "-d", dir, "-C", dir+"/etc/modprobe.d", "-C", dir+"/usr/lib/modprobe.d")) {
		if settings, ok := strings.CutPrefix(line, "options m "); ok {
			want = append(want, strings.Fields(settings)...)
		}
	}
	args, err := builtInParameters(rootfs.Root(dir))
	must(t, err)
	if got := strings.Join(args, " "); got != "m."+strings.Join(want, " m.") || len(args) != 4 {
		t.Errorf("read %s, and modprobe %s", got, want)
	}

	files{"etc/modprobe.d/large.conf": strings.Repeat("#", maxConfigSize+1)}.Write(t, dir)
	_, err = builtInParameters(rootfs.Root(dir))
	wantError(t, err, "large.conf is over 1.0 MiB")
}

func TestKernelArgumentsOverrideBuiltInParameters(t *testing.T) {
	n := newNode(t, kmodtest.Kernel())
	n.write(ParametersFile, Parameter{"e1000", "a=two words"}.Line()+Parameter{"e1000", "b=1"}.Line())
	insert := n.insert
	n.Loader = newLoader(n.root, kmodtest.Release, []string{"e1000.b=2"}, report.Lines(nil))
	n.insert = insert
	n.write(AlwaysDir+"/site.conf", "e1000")
	n.loads(`e1000(a="two words" b=1 b=2)`)
}

// survives checks that a parameter which is accepted comes back whole from its line.
func survives(t *testing.T, arg string) {
	if p, err := ParseParameter(arg); err == nil && !slices.Equal(parametersIn(p.Line()), []Parameter{p}) {
		t.Errorf("%q comes back from %q as %q", arg, p.Line(), parametersIn(p.Line()))
	}
}

func TestParametersSurviveTheirFile(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	pieces := strings.Split("a,1, ,=,#,\\,\",',\n,\t,é,-,.", ",")
	for range 2000 {
		arg := "m.p="
		for range r.IntN(6) {
			arg += pieces[r.IntN(len(pieces))]
		}
		survives(t, arg)
	}
	for _, bad := range []string{"m=1", "m.=1", ".p=1", "m.p q=1", "m.p=1\ninstall m x", `m.p=a"b`} {
		if _, err := ParseParameter(bad); err == nil {
			t.Errorf("accepted %q", bad)
		}
	}
}

func FuzzConfig(f *testing.F) {
	f.Add("options m a=1 \\\n b=\"c d\" # e\nsearch updates built-in\noverride m 6.* extra\n")
	f.Add(`m.p="a b\"`)
	f.Fuzz(func(t *testing.T, input string) {
		survives(t, input)
		for _, p := range parametersIn(input) {
			if strings.Count(p.Line(), "\n") != 1 {
				t.Errorf("%q takes more than one line", p)
			}
		}
	})
}
