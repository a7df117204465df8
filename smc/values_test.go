package smc

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func TestGUIDsAsPeopleTypeThem(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 200 {
		want := GUID(random.Uint64() >> random.IntN(64))
		d := want.String()[2:]
		for _, text := range []string{
			d, strings.ToUpper(want.String()), " " + want.String() + "\r\n", fmt.Sprintf("%#x", uint64(want)),
			d[:4] + ":" + d[4:8] + ":" + d[8:12] + ":" + d[12:], "0x" + d[:2] + "-" + d[2:],
		} {
			if got, err := ParseGUID(text); got != want || err != nil {
				t.Fatalf("%q: got %v, %v", text, got, err)
			}
		}
	}
	// A port can also be named by a MAC-like or PCI address, or by an interface.
	for _, text := range []string{"", "0x", "1", "dead", "00:02:c9:aa:00:11", "0000:3b:00.0", "0x00002c90300aa0011", "+002c90300aa0011"} {
		if got, err := ParseGUID(text); err == nil {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func TestKeysAreAlwaysHex(t *testing.T) {
	for text, want := range map[string]PKey{
		"0x8010": 0x8010, "8010": 0x8010, "0x10": 0x10, "10": 0x10, " 0XFFFF\n": 0xffff,
		"": 0, "0": 0, "0x8000": 0, "10000": 0, "-1": 0, "default": 0,
	} {
		if got, err := ParsePKey(text); got != want || (err == nil) != (want != 0) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}

func FuzzValues(f *testing.F) {
	for _, text := range []string{"0x0002c90300aa0011", "0002:c903:00aa:0011", "8010", "Neighbor"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		roundTrip[GUID](t, text)
		roundTrip[PKey](t, text)
		roundTrip[Reach](t, text)
	})
}

// roundTrip checks that whatever is read can be written and read again.
func roundTrip[T interface {
	comparable
	MarshalText() ([]byte, error)
}, P interface {
	*T
	UnmarshalText([]byte) error
}](t *testing.T, text string) {
	var first, second T
	if P(&first).UnmarshalText([]byte(text)) != nil {
		return
	}
	written, err := first.MarshalText()
	if err != nil || P(&second).UnmarshalText(written) != nil || first != second {
		t.Errorf("%q became %v, %s and %v (%v)", text, first, written, second, err)
	}
}

func TestPartitionPrefersFullMembership(t *testing.T) {
	info := Info{PKeys: []PKey{0x7fff, 0x0010, 0x8010}, DefaultPKey: 0x7fff}
	for key, want := range map[PKey]PKey{0: 0x7fff, 0xffff: 0x7fff, 0x0010: 0x8010, 0x0020: 0, 0x8000: 0} {
		if got, ok := info.Partition(key); got != want || ok != (want != 0) {
			t.Errorf("%v: got %v, %v", key, got, ok)
		}
	}
	info.DefaultPKey = 0
	if got, ok := info.Partition(0); ok {
		t.Errorf("while index 0 is empty: got %v", got)
	}
}

func TestOpenRefusesBadLimits(t *testing.T) {
	for want, limits := range map[string]Limits{
		"window":   {Timeout: time.Second},
		"timeout":  {Window: 1},
		"negative": {Window: 1, Timeout: time.Second, Retries: -1},
	} {
		if _, err := Open(Port{}, Config{Limits: limits}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v", limits, err)
		}
	}
}
