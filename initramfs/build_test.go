package initramfs

import (
	"bytes"
	"testing"
	"testing/fstest"

	"github.com/ibboot/ibboot/internal/image"
	"github.com/ibboot/ibboot/internal/linux/kmod/kmodtest"
)

func TestTheBuildIDFollowsTheContent(t *testing.T) {
	spec := setUp(t, kmodtest.Kernel(), nil)
	stock := build(t, spec).Build
	same(t, "the id's length", len(stock), 12)
	for _, spec.Compression = range []string{"zstd", "xz", "gzip"} {
		im := build(t, spec)
		offered, _ := image.Identify(bytes.NewReader(im.packed))
		same(t, "the id that a loader is offered", offered, stock)
		same(t, "the id that the image runs under", image.Build(fstest.MapFS{image.Marker: {Data: []byte(im.content[image.Marker])}}), stock)
	}
	settings, drivers := spec, spec
	settings.Defaults, drivers.Drivers = []string{"pkey=0x8010"}, []string{"none"}
	same(t, "other settings have the same id", build(t, settings).Build == stock, false)
	same(t, "other drivers have the same id", build(t, drivers).Build == stock, false)
}
