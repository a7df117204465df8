package restage

import (
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/ibboot/ibboot/internal/image"
	"github.com/ibboot/ibboot/internal/report"
	"github.com/ibboot/ibboot/lab/fixture"
)

// Loaders in the field write this, so every later release must read it.
const firstRecord = `{"version":1,"defaults":["port=0x0002c90300aa0011","pkey=0x8010"],"ca":"PEM","keys":["KEY"],"https_scripts":true,` +
	`"build":"c3fe8536c939","link":{"guid":783964676227089,"child":32784,"name":"ib0","connected":true,"mtu":2044}}`

func TestRecordVersion1(t *testing.T) {
	want := Record{
		Version: 1, Build: "c3fe8536c939", Link: Link{783964676227089, 0x8010, "ib0", true, 2044},
		Config: image.Config{Defaults: []string{"port=0x0002c90300aa0011", "pkey=0x8010"}, CA: "PEM", Keys: []string{"KEY"}, HTTPSScripts: true},
	}
	for _, path := range []string{"run/ibboot/boot.json", "ibboot/boot.json"} {
		if got, err := ReadRecord(fstest.MapFS{path: {Data: []byte(firstRecord)}}); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", path, got, err)
		}
	}
	parts, err := want.Initrds(t.Context())
	fixture.Check(t, err)
	if written, err := io.ReadAll(parts[0].File.Reader()); err != nil || string(written) != firstRecord || parts[0].Mode != 0o600 {
		t.Errorf("it writes %s with mode %o: %v", written, parts[0].Mode, err)
	}
}

// A record that cannot be read may have had keys, so it is never taken for none.
func TestBadRecords(t *testing.T) {
	for content, want := range map[string]string{"": "is damaged", firstRecord[:40]: "is damaged", `{"version":2}`: "format version 2", "{}": "format version 0"} {
		if _, err := ReadRecord(fstest.MapFS{"run/ibboot/boot.json": {Data: []byte(content)}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v", content, err)
		}
	}
}

func FuzzReadRecord(f *testing.F) {
	f.Add(firstRecord)
	f.Fuzz(func(t *testing.T, content string) {
		if r, err := ReadRecord(fstest.MapFS{"ibboot/boot.json": {Data: []byte(content)}}); err == nil && r.Version != recordVersion {
			t.Errorf("got %+v", r)
		}
	})
}

func TestANodeKeepsToItsKeys(t *testing.T) {
	booted := image.Config{Keys: []string{"a", "b"}, CA: "ca"}
	if line := MarkKeys("quiet", image.Config{CA: "ca"}); line != "quiet" || CheckKeys(line, booted) != nil {
		t.Errorf("with no keys, the line is %q", line)
	}
	// The mark must reach the kernel, and outvote one of the script's own.
	line := MarkKeys(MarkKeys("quiet -- single", image.Config{Keys: []string{"c"}}), booted)
	fixture.Check(t, CheckKeys(line, image.Config{Keys: []string{"b", "a"}, CA: "ca"}))
	for _, other := range []image.Config{{}, {Keys: []string{"c"}}, {Keys: []string{"a", "b", "c"}, CA: "ca"}, {Keys: booted.Keys, CA: "ca", HTTPSScripts: true}} {
		if err := CheckKeys(line, other); err == nil || report.Explain(err).Code != report.BadSignature {
			t.Errorf("%+v: got %v", other, err)
		}
	}
}
