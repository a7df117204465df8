package ipoib

import (
	"context"
	"testing"

	"github.com/ibboot/ibboot/smc"
)

func TestAChildFitsItsParentsBuffers(t *testing.T) {
	group := func(mtu int, err error) func(context.Context, smc.PKey) (smc.Group, error) {
		return func(context.Context, smc.PKey) (smc.Group, error) { return smc.Group{MTU: mtu}, err }
	}
	for name, test := range map[string]struct {
		driver      string
		plain       bool // IPoIB without mlx5's offloads
		joined      bool // the parent, before the child
		config      Config
		first, then int // the child's MTU, before and after the parent has joined
	}{
		"the parent joins first":           {driver: "mlx5_core", joined: true, first: 2044, then: 2044},
		"the child joins first":            {driver: "mlx5_core", config: Config{Group: group(2048, nil)}, first: 2044, then: 2044},
		"nobody to ask":                    {driver: "mlx5_core", first: 2044, then: 2044},
		"the SA is silent":                 {driver: "mlx5_core", config: Config{Group: group(0, smc.ErrNoAnswer)}, first: 2044, then: 2044},
		"the parent's group is made later": {driver: "mlx5_core", config: Config{Group: group(0, smc.ErrNoGroup)}, first: 4092, then: 2044},
		"the operator asks for more":       {driver: "mlx5_core", joined: true, config: Config{MTU: 4000}, first: 2044, then: 2044},
		"the operator asks for less":       {driver: "mlx5_core", config: Config{MTU: 1500}, first: 1500, then: 1500},
		"plain IPoIB":                      {driver: "mlx5_core", plain: true, joined: true, first: 4092, then: 4092},
		"another driver":                   {driver: "mlx4_core", joined: true, first: 4092, then: 4092},
	} {
		k := &fakeKernel{groupMTU: 4092}
		parent := k.add("ib0", guid, 0, 0xffff)
		child := k.add("ib0.8010", guid, parent.Index, 0x8010)
		parent.MTU, child.MTU = 4092, 4092
		join := func() { parent.Carrier, parent.MTU = true, 2044 }
		if test.plain {
			parent.Addr[0] = 0x80
		}
		if test.joined {
			join()
		}
		port := port
		port.Driver, test.config.PKey = test.driver, 0x8010
		l, err := k.kernel().open(t.Context(), port, test.config)
		if err != nil {
			t.Fatal(err)
		}
		for _, want := range []int{test.first, test.then} {
			if err := l.WaitCarrier(t.Context()); err != nil || child.MTU != want || l.MaxMTU() != 0 && want > l.MaxMTU() {
				t.Errorf("%s: MTU %d of at most %d, want %d; %v", name, child.MTU, l.MaxMTU(), want, err)
			}
			join()
		}
		if err := l.Close(); err != nil || child.MTU != 4092 {
			t.Errorf("%s: after Close the MTU is %d; %v", name, child.MTU, err)
		}
	}
}

func TestAWaitThatIsCutShortDoesNotLowerTheMTU(t *testing.T) {
	k := &fakeKernel{groupMTU: 4092}
	parent := k.add("ib0", guid, 0, 0xffff)
	child := k.add("ib0.8010", guid, parent.Index, 0x8010)
	parent.MTU, child.MTU = 4092, 4092
	port := port
	port.Driver = "mlx5_core"
	group := func(ctx context.Context, _ smc.PKey) (smc.Group, error) { return smc.Group{MTU: 4096}, ctx.Err() }
	l, err := k.kernel().open(t.Context(), port, Config{PKey: 0x8010, Group: group})
	if err != nil {
		t.Fatal(err)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if first, second := l.WaitCarrier(ended), l.WaitCarrier(t.Context()); first == nil || second != nil || child.MTU != 4092 {
		t.Errorf("%v, then %v, with MTU %d", first, second, child.MTU)
	}
}
