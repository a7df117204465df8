// Command agent runs commands and writes files inside a lab guest, on requests
// that arrive through the virtio serial port named by its argument.
package main

import (
	"encoding/gob"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/ibboot/ibboot/lab/internal/wire"
)

func main() {
	port, err := os.OpenFile(os.Args[1], os.O_RDWR, 0)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(wire.Listening)
	requests, replies := gob.NewDecoder(port), gob.NewEncoder(port)
	for reply := (wire.Reply{}); ; {
		if err := replies.Encode(reply); err != nil {
			log.Fatal(err)
		}
		var r wire.Request
		if err := requests.Decode(&r); err != nil {
			log.Fatal(err)
		}
		reply = answer(r)
	}
}

func answer(r wire.Request) wire.Reply {
	var reply wire.Reply
	var err error
	if r.Path != "" {
		err = write(r)
	} else {
		reply.Output, reply.Status, err = run(r.Command)
	}
	if err != nil {
		reply.Err = err.Error()
	}
	return reply
}

func write(r wire.Request) error {
	if r.Offset == 0 {
		if err := os.MkdirAll(filepath.Dir(r.Path), 0o755); err != nil {
			return err
		}
		// Unlinked, not truncated: a server may still be sending the old file.
		if err := os.RemoveAll(r.Path); err != nil {
			return err
		}
	}
	f, err := os.OpenFile(r.Path, os.O_WRONLY|os.O_CREATE, 0o755)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(r.Data, r.Offset)
	return errors.Join(err, f.Close())
}

// run collects the output in a file, since a daemon would hold a pipe open.
func run(command string) (output string, status int, err error) {
	f, err := os.CreateTemp("/run", "output")
	if err != nil {
		return "", 0, err
	}
	defer func() { err = errors.Join(err, f.Close(), os.Remove(f.Name())) }()
	cmd := exec.Command("/bin/sh", "-c", command)
	cmd.Stdout, cmd.Stderr = f, f
	if err := cmd.Run(); cmd.ProcessState == nil {
		return "", 0, err
	}
	data, err := os.ReadFile(f.Name())
	return string(data), cmd.ProcessState.ExitCode(), err
}
