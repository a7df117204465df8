package ipoib_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/ibboot/ibboot/ipoib"
	"github.com/ibboot/ibboot/smc"
)

// Raise the interface of partition 0x8010, and take it down again.
func Example() {
	ctx := context.Background()
	client, err := smc.Open(smc.Port{Device: "mlx5_0", Number: 1}, smc.Config{})
	if err != nil {
		log.Fatal(err)
	}
	port, err := client.WaitActive(ctx, nil)
	if err != nil {
		log.Fatal(err)
	}
	link, err := ipoib.Open(ctx, port, ipoib.Config{PKey: 0x8010, Logf: log.Printf})
	if err != nil {
		log.Fatal(err)
	}
	if err = link.WaitCarrier(ctx); err == nil {
		fmt.Println(link.Name, "is ready for DHCP")
	}
	if err := errors.Join(err, link.Close(), client.Close()); err != nil {
		log.Fatal(err)
	}
}

// The kernel would create the interface, which would then never have carrier.
func ExampleOpen_missingPartition() {
	port := smc.Info{
		Port:  smc.Port{LinkLayer: smc.InfiniBand, GUID: 0x0002c90300aa0011},
		PKeys: []smc.PKey{0xffff, 0x8020},
	}
	_, err := ipoib.Open(context.Background(), port, ipoib.Config{PKey: 0x8010})
	fmt.Println(err)
	// Output: partition 0x8010 is not in the port's table, which holds [0xffff 0x8020]
}
