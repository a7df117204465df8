package ipoib

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/smc"
)

const guid = 0x0002c90300aa0011

var port = smc.Info{
	Port:  smc.Port{LinkLayer: smc.InfiniBand, GUID: guid},
	PKeys: []smc.PKey{0x7fff, 0x8010, 0x0020}, DefaultPKey: 0x7fff,
}

func TestOpenAndClose(t *testing.T) {
	for name, test := range map[string]struct {
		before  func(k *fakeKernel, parent *netif.Link)
		config  Config
		link    string
		open    string
		closed  string // if not as before
		warning string
	}{
		"the default":           {link: "ib0 0x7fff", open: "ib0 up 2044"},
		"the default, by name":  {config: Config{PKey: 0xffff}, link: "ib0 0x7fff", open: "ib0 up 2044"},
		"a partition":           {config: Config{PKey: 0x0010}, link: "ib0.8010 0x8010", open: "ib0 up 2044; ib0.8010 up 2044"},
		"as its limited member": {config: Config{PKey: 0x8020}, link: "ib0.8020 0x0020", open: "ib0 up 2044; ib0.8020 up 2044"},
		"a child that is there": {
			before: func(k *fakeKernel, parent *netif.Link) { k.add("storage", guid, parent.Index, 0x8010) },
			config: Config{PKey: 0x8010}, link: "storage 0x8010", open: "ib0 up 2044; storage up 2044",
		},
		"another port's, and a bond with our address": {
			before: func(k *fakeKernel, _ *netif.Link) { k.add("bond0", guid, 0, 0); k.add("ib1", guid+1, 0, 0xffff) },
			link:   "ib0 0x7fff", open: "ib0 up 2044; bond0 2044; ib1 2044",
		},
		"a parent whose child is in use": {
			before: func(k *fakeKernel, parent *netif.Link) { k.add("storage", guid, parent.Index, 0x8010).Up = true },
			link:   "ib0 0x7fff", open: "ib0 up 2044; storage up 2044", closed: "ib0 up 2044; storage up 2044",
		},
		"connected mode": {config: Config{Connected: true}, link: "ib0 0x7fff", open: "ib0 up connected 65520"},
		"connected mode and an MTU in a partition": {
			config: Config{PKey: 0x8010, Connected: true, MTU: 9000},
			link:   "ib0.8010 0x8010", open: "ib0 up 2044; ib0.8010 up connected 9000",
		},
		"datagram mode where it was connected": {
			before: func(_ *fakeKernel, parent *netif.Link) { parent.Connected, parent.MTU = true, 9000 },
			link:   "ib0 0x7fff", open: "ib0 up 2044",
		},
		"connected mode refused": {
			before: func(k *fakeKernel, _ *netif.Link) { k.noRC = true },
			config: Config{Connected: true, MTU: 1500}, link: "ib0 0x7fff", open: "ib0 up 1500", warning: "ib0 stays in datagram mode",
		},
		"an MTU refused": {config: Config{MTU: 9000}, link: "ib0 0x7fff", open: "ib0 up 2044", warning: "refuses MTU 9000"},
		"an MTU clamped": {config: Config{MTU: 4092}, link: "ib0 0x7fff", open: "ib0 up 2044", warning: "has MTU 2044, not 4092"},
		"preserving one that is up": {
			before: func(_ *fakeKernel, parent *netif.Link) { parent.Up, parent.Connected, parent.MTU = true, true, 9000 },
			config: Config{Preserve: true}, link: "ib0 0x7fff", open: "ib0 up connected 9000",
		},
		"preserving one that has an address": {
			before: func(k *fakeKernel, _ *netif.Link) { k.addressed = "ib0" },
			config: Config{Preserve: true, Connected: true}, link: "ib0 0x7fff", open: "ib0 up 2044", warning: "keeps datagram mode",
		},
	} {
		t.Run(name, func(t *testing.T) {
			k := &fakeKernel{}
			if parent := k.add("ib0", guid, 0, 0xffff); test.before != nil {
				test.before(k, parent)
			}
			closed := cmp.Or(test.closed, k.String())
			var warnings []string
			test.config.Logf = func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }

			l, err := k.kernel().open(t.Context(), port, test.config)
			if err != nil {
				t.Fatal(err)
			}
			err = errors.Join(l.WaitCarrier(t.Context()), l.WaitCarrier(t.Context()))
			if got := fmt.Sprint(l.Name, " ", l.PKey); err != nil || got != test.link || k.String() != test.open || l.Connected != k.named(l.Name).Connected {
				t.Errorf("got %s in [%v], %v; want %s in [%s]", got, k, err, test.link, test.open)
			}
			if len(warnings) != min(1, len(test.warning)) || !strings.Contains(strings.Join(warnings, ""), test.warning) {
				t.Errorf("warned %q, want %q", warnings, test.warning)
			}
			if err := errors.Join(l.Close(), l.Close()); err != nil || k.String() != closed {
				t.Errorf("after Close: [%v], %v; want [%s]", k, err, closed)
			}
		})
	}
}

func TestAFailedOpenChangesNothing(t *testing.T) {
	for want, change := range map[string]func(*smc.Info, *Config){
		"partition 0x0030 is not in the port's table, which holds [0x7fff 0x8010 0x0020]": func(_ *smc.Info, c *Config) { c.PKey = 0x30 },

		"index 0 of the port's partition table is empty": func(p *smc.Info, _ *Config) { p.DefaultPKey = 0 },
		"the port has no GUID":                           func(p *smc.Info, _ *Config) { p.GUID = 0 },
		"no IPoIB on link layer Ethernet":                func(p *smc.Info, _ *Config) { p.LinkLayer = smc.Ethernet },
		"is ib_ipoib loaded?":                            func(p *smc.Info, _ *Config) { p.GUID++ },
		"input/output error":                             func(_ *smc.Info, c *Config) { c.PKey = 0x10 },
	} {
		synctest.Test(t, func(t *testing.T) {
			k := &fakeKernel{cannotOpen: "ib0"}
			k.add("ib0", guid, 0, 0xffff)
			port, config := port, Config{Connected: true}
			change(&port, &config)
			if _, err := k.kernel().open(t.Context(), port, config); err == nil || !strings.Contains(err.Error(), want) || k.String() != "ib0 2044" {
				t.Errorf("got %v, leaving [%v]; want %s", err, k, want)
			}
		})
	}
}

func TestTheInterfaceMayComeLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k, start := &fakeKernel{}, time.Now()
		k.add("ib0", guid, 0, 0xffff)
		late, list := k.kernel(), k.kernel().list
		late.list = func() ([]netif.Link, error) {
			if time.Since(start) < 5*time.Second {
				return nil, nil
			}
			return list()
		}
		if _, err := late.open(t.Context(), port, Config{}); err != nil || time.Since(start) > 5250*time.Millisecond {
			t.Errorf("%v after %v", err, time.Since(start))
		}
	})
}

func TestIPv6IsOffBeforeAnInterfaceComesUp(t *testing.T) {
	for _, test := range []struct {
		parentUp bool
		want     string
	}{{false, "[ib0 ib0.8010]"}, {true, "[ib0.8010]"}} {
		k := &fakeKernel{}
		k.add("ib0", guid, 0, 0xffff).Up = test.parentUp
		l, err := k.kernel().open(t.Context(), port, Config{PKey: 0x8010, NoIPv6: true, Logf: t.Errorf})
		if err != nil || fmt.Sprint(k.noIPv6) != test.want {
			t.Fatalf("IPv6 is off on %v, want %s; %v", k.noIPv6, test.want, err)
		}
		if err := l.Close(); err != nil || len(k.noIPv6) > 0 {
			t.Errorf("after Close it is off on %v; %v", k.noIPv6, err)
		}
	}
}

func TestAnInterfaceIsFollowedThroughARename(t *testing.T) {
	k := &fakeKernel{}
	link := k.add("ib0", guid, 0, 0xffff)
	l, err := k.kernel().open(t.Context(), port, Config{Connected: true})
	if err != nil {
		t.Fatal(err)
	}
	link.Name = "ibp59s0"
	if err := errors.Join(l.WaitCarrier(t.Context()), l.Close()); err != nil || k.String() != "ibp59s0 2044" {
		t.Errorf("after Close: [%v], %v", k, err)
	}
}
