package smc_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ibboot/ibboot/smc"
)

// Wait for the first port to be configured, and say who it is.
func Example() {
	ports, err := smc.Ports()
	if err != nil || len(ports) == 0 {
		log.Fatal("no RDMA port: ", err)
	}
	client, err := smc.Open(ports[0], smc.Config{})
	if err != nil {
		log.Fatal(err)
	}
	info, err := client.WaitActive(context.Background(), func(info smc.Info) {
		fmt.Println(info.Port, "is", info.State)
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(info.GUID, "has LID", info.LID, "and keys", info.PKeys)
	if err := client.Close(); err != nil {
		log.Fatal(err)
	}
}

// Find the cables that trained at less than their full width.
func ExampleClient_Walk() {
	client, err := smc.Open(smc.Port{Device: "mlx5_0", Number: 1}, smc.Config{})
	if err != nil {
		log.Fatal(err)
	}
	fabric, err := client.Walk(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	for _, link := range fabric.Links {
		if link.Rate.Width < 4 {
			fmt.Println(link.A, "to", link.B, "runs at", link.Rate)
		}
	}
	if err := client.Close(); err != nil {
		log.Fatal(err)
	}
}

func ExampleInfo_Partition() {
	info := smc.Info{PKeys: []smc.PKey{0xffff, 0x0010}}
	if key, ok := info.Partition(0x8010); ok {
		fmt.Println(key, "full member:", key.Full())
	}
	// Output: 0x0010 full member: false
}

func ExampleParseGUID() {
	fmt.Println(smc.ParseGUID("0002:C903:00AA:0011"))
	// Output: 0x0002c90300aa0011 <nil>
}
