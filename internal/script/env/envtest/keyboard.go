package envtest

import (
	"context"
	"io"
)

// A Keyboard has had its keys typed already, and then stays silent or breaks.
type Keyboard struct {
	Keys   string
	Broken bool
	Echoed string
}

func (k *Keyboard) ReadKey(ctx context.Context) (byte, error) {
	switch {
	case k.Keys != "":
		c := k.Keys[0]
		k.Keys = k.Keys[1:]
		return c, nil
	case k.Broken:
		return 0, io.EOF
	}
	<-ctx.Done()
	return 0, ctx.Err()
}

func (k *Keyboard) Echo(s string) { k.Echoed += s }
