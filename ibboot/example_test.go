package ibboot_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"testing/fstest"
	"time"

	"github.com/ibboot/ibboot/ibboot"
)

// A program of your own can boot the machine that it runs on.
func ExampleLoader() {
	loader, err := ibboot.New(ibboot.Config{
		PKey:   0x8010,
		Retry:  true,
		Events: func(e ibboot.Event) { log.Print(e) },
	})
	if err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()

	result, err := loader.Load(ctx)
	if fault, ok := errors.AsType[*ibboot.Fault](err); ok && fault.Code == "no-sm" {
		log.Print("page whoever runs the fabric")
	}
	if err == nil && result.Action == ibboot.Boot {
		err = loader.Jump()
	}
	log.Print(errors.Join(err, loader.Close()))
}

func ExamplePlan() {
	head := httptest.NewServer(http.FileServerFS(fstest.MapFS{
		"boot.ipxe": {Data: []byte("#!ipxe\nchain vmlinuz BOOTIF=01-${mac:hexhyp}\n")},
		"vmlinuz":   {Data: []byte(kernel)},
	}))
	defer head.Close()

	result, err := ibboot.Plan(context.Background(), ibboot.Config{},
		ibboot.Question{BootFile: head.URL + "/boot.ipxe", GUID: 0x0002c90300aa0011, Arch: "amd64"})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(result.Action, result.Cmdline)
	// Output: boot BOOTIF=01-00-02-c9-aa-00-11
}
