package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/smc"
)

func TestFabricTellsAnAggregationNodeFromAHost(t *testing.T) {
	f := asQuantum(testFabric(smc.Active, []string{"head", "n001"}))
	holds(t, formatFabric(smc.Port{}, f), "\nsharp    0x0000000000001001 ", "switches 1, adapters 2, routers 0, aggregation nodes 1, links 3,")
	encoded, err := json.Marshal(f)
	if text := string(encoded); err != nil || strings.Count(text, `"type":"adapter"`) != 3 || strings.Count(text, "aggregation_node") != 1 {
		t.Errorf("got %s, %v", text, err)
	}
}

func TestAWalkStartsFromThePlanesOfAMultiPlanePort(t *testing.T) {
	port := func(device string, number int, guid smc.GUID) smc.Port {
		return smc.Port{Device: device, Number: number, GUID: guid, LinkLayer: smc.InfiniBand}
	}
	present := []smc.Port{port("mlx5_0", 1, 0x0002c90300a00011), port("mlx5_1", 1, 0x0002c90300a00021)}
	planes := func(p smc.Port) ([]smc.Port, error) {
		if p != present[0] {
			return nil, nil
		}
		return []smc.Port{port("smi0", 1, p.GUID), port("smi0", 2, p.GUID)}, nil
	}
	for names, want := range map[string]string{
		"": "[smi0/1 smi0/2 mlx5_1/1]", "mlx5_0": "[smi0/1 smi0/2]", "0x0002c90300a00011": "[smi0/1 smi0/2]",
		"smi0": "[smi0/1 smi0/2]", "smi0/2": "[smi0/2]", "mlx5_1": "[mlx5_1/1]",
	} {
		if got, err := walkingPorts(strings.Fields(names), present, planes); err != nil || fmt.Sprint(got) != want {
			t.Errorf("%q: got %v, %v; want %s", names, got, err, want)
		}
	}
}
