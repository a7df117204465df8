package smc

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/smc/internal/mad"
	"github.com/ibboot/ibboot/smc/internal/umad"
)

// Under Linux 6.12, mlx5 gives a multi-plane port IsSMDisabled. Its SMI device has
// a port for each plane, with the parent's GUID and PCI function.
var multiPlane = connectX.with(files{"ports/1/cap_mask": "0xa751ec48"})

func smiDevice() files {
	device := connectX.with(files{"ports/1/cap_mask": "0xa750e848"})
	planes := files{}
	for name, value := range device {
		if rest, ok := strings.CutPrefix(name, "ports/1/"); ok {
			for plane := 2; plane <= 4; plane++ {
				planes[fmt.Sprintf("ports/%d/%s", plane, rest)] = value
			}
		}
	}
	return device.with(planes)
}

func TestPlanesAreNotPorts(t *testing.T) {
	const planes = "[a/1 a/2 a/3 a/4]"
	elsewhere := files{"device": "-> 0000:5e:00.0", "ports/1/gids/0": "fe80:0000:0000:0000:0002:c903:00bb:0011"}
	for name, test := range map[string]struct {
		devices       map[string]files
		ports, planes string // the planes are those of the first port
	}{
		"whatever the device's name": {map[string]files{"mlx5_0": multiPlane, "a": smiDevice()}, "[mlx5_0/1]", planes},
		"no SMI device":              {map[string]files{"mlx5_0": multiPlane}, "[mlx5_0/1]", "[]"},
		"another adapter's": {
			map[string]files{"mlx5_0": multiPlane.with(elsewhere), "mlx5_1": multiPlane, "a": smiDevice()}, "[mlx5_0/1 mlx5_1/1]", "[]",
		},
		"beside a virtual function": {map[string]files{"mlx5_0": multiPlane, "mlx5_1": connectX.with(elsewhere)}, "[mlx5_0/1 mlx5_1/1]", "[]"},
		"while the firmware does not answer": {
			map[string]files{"mlx5_0": multiPlane.with(files{"ports/1/cap_mask": "unreadable"}), "a": smiDevice()}, "[mlx5_0/1]", "[]",
		},
		"while the parent goes": {map[string]files{"a": smiDevice()}, "[]", ""},
	} {
		class := newClass(t)
		for device, attributes := range test.devices {
			class.put(t, device, attributes)
		}
		ports, err := class.ports()
		if err != nil || fmt.Sprint(ports) != test.ports {
			t.Errorf("%s: the ports are %v, %v; want %s", name, ports, err, test.ports)
		} else if len(ports) > 0 {
			if got, err := class.planes(ports[0]); err != nil || fmt.Sprint(got) != test.planes {
				t.Errorf("%s: the planes are %v, %v; want %s", name, got, err, test.planes)
			}
		}
	}
}

func TestAMultiPlanePortIsWalkedFromAPlane(t *testing.T) {
	c, a := newClient(t, multiPlane, Config{})
	a.refuse = refuseAll(umad.ErrUnsupported)
	const advice = "rdma dev add smi-mlx5_0 type SMI parent mlx5_0"
	if _, err := c.Walk(t.Context()); err == nil || !strings.HasSuffix(err.Error(), advice) {
		t.Errorf("got %v, want %s", err, advice)
	}

	c, a = newClient(t, multiPlane, Config{})
	c.class.put(t, "smi0", smiDevice())
	planes, err := c.class.planes(c.port)
	if err != nil {
		t.Fatal(err)
	}
	c.port, a.port, a.planar = planes[1], 2, true
	leaf, host := newNode(mad.NodeSwitch, 0x10, 2), newNode(mad.NodeAdapter, 0x20, 4)
	host.planar = true
	cable(a.fakeNode, 2, leaf, 1)
	cable(host, 2, leaf, 2)
	if f := walkFrom(t, c); len(f.Nodes) != 3 || len(f.Problems) != 0 || f.Nodes[1].Ports[0] != (NodePort{2, 0x21, 0x21, Active}) {
		t.Errorf("got %+v", f)
	}
}
