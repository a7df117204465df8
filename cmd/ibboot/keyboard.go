package main

import (
	"context"
	"errors"
	"slices"

	"github.com/ibboot/ibboot/internal/kmod"
)

// loadKeyboard loads whichever USB keyboard drivers the image has. It has a
// module loader of its own, so that the adapter's driver never waits for it.
func loadKeyboard(ctx context.Context, kernelArgs []string, out *console) {
	loader := kmod.NewLoader(kernelArgs, out.printf)
	var shown []string
	for _, name := range kmod.Keyboard {
		err := loader.Probe(ctx, name)
		if err == nil || errors.Is(err, kmod.ErrNotFound) || ctx.Err() != nil || slices.Contains(shown, err.Error()) {
			continue
		}
		shown = append(shown, err.Error())
		out.printf("warning: a USB keyboard may not work: %v", err)
	}
}
