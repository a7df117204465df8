package smc

import (
	"bytes"
	"errors"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/ibboot/ibboot/smc/internal/mad"
	"github.com/ibboot/ibboot/smc/internal/umad"
)

// saWithGroup knows every group, at this MTU code and rate code, and says that
// every port has MTU 2048.
func saWithGroup(mtu, rate uint8) func(*mad.Request, []byte) uint16 {
	return func(r *mad.Request, record []byte) uint16 {
		if r.Attribute().String() == "PortInfoRecord" {
			record[4+32], record[4+36] = 4, 4<<4
		} else {
			record[36], record[38], record[42] = 0xc0, 0x80|mtu, 0x80|rate
		}
		return 0
	}
}

func TestGroupIsComparedWithThePort(t *testing.T) {
	for _, test := range []struct {
		mtu, rate uint8
		mismatch  bool
	}{{4, 3, false}, {4, 7, false}, {4, 15, false}, {4, 16, true}, {5, 3, true}, {4, 63, false}} {
		for _, reach := range []Reach{ReachNeighbour, ReachOff} { // without SMPs, the SA tells the port's MTU
			c, a := newClient(t, connectX, Config{Reach: reach})
			a.sa = saWithGroup(test.mtu, test.rate)
			g, err := c.Group(t.Context(), 0x0010)
			if err != nil || g.Mismatch() != test.mismatch || g.MGID.String() != "ff12:401b:8010::ffff:ffff" || g.PortMTU != 2048 || g.PortGbps != 40 {
				t.Errorf("%+v, reach %v: got %+v, %v", test, reach, g, err)
			}
		}
	}
}

func TestTheSAIsAddressedAsTheKernelDoesIt(t *testing.T) {
	c, a := newClient(t, omniPath.with(files{"ports/1/sm_lid": "0x2a", "ports/1/sm_sl": "3"}), Config{})
	a.sa = saWithGroup(4, 3)
	a.refuse = func(r *mad.Request) error {
		if !r.To.GID.IsValid() {
			return umad.ErrRejected
		}
		return nil
	}
	g, err := c.Group(t.Context(), 0)
	want := mad.Address{LID: 0x2a, SL: 3, PKeyIndex: 1, GID: netip.MustParseAddr("fe80::200:0:0:2")}
	if err != nil || g.MGID.String() != "ff12:401b:8001::ffff:ffff" || a.requests[1].To != want {
		t.Errorf("got %+v, %v, from %+v", g, err, a.requests[1].To)
	}
}

func TestWhyThereIsNoGroup(t *testing.T) {
	status := func(s uint16) func(*mad.Request, []byte) uint16 {
		return func(*mad.Request, []byte) uint16 { return s }
	}
	for _, test := range []struct {
		device files
		sa     func(*mad.Request, []byte) uint16
		want   string
		is     error
	}{
		{nil, status(0x0300), "no IPoIB broadcast group (P_Key 0xffff)", ErrNoGroup},
		{nil, nil, "asking the SA at LID 1: MCMemberRecord: no answer", ErrNoAnswer},
		{nil, status(1), "still busy", nil},
		{nil, status(0), "malformed MAD: the group has", nil},
		{noSM, nil, "while the port is Initializing", nil},
		{roce, nil, "link layer Ethernet has no SA", nil},
		{files{"ports/1/sm_lid": "0xffff"}, nil, "at LID 0xffff", nil},
		{files{"ports/1/pkeys/0": "0x0000"}, nil, "no key at index 0", nil},
		{files{"ports/1/pkeys/0": "0x8010"}, nil, "neither key 0xffff nor 0x7fff", nil},
	} {
		synctest.Test(t, func(t *testing.T) {
			c, a := newClient(t, connectX.with(test.device), Config{Reach: ReachOff})
			a.sa = test.sa
			_, err := c.Group(t.Context(), 0)
			if err == nil || !strings.Contains(err.Error(), test.want) || test.is != nil && !errors.Is(err, test.is) {
				t.Errorf("got %v, want %s", err, test.want)
			}
		})
	}
}

func TestCreateGroup(t *testing.T) {
	const set = 2
	c, a := newClient(t, connectX, Config{})
	a.keys[1], a.garble = 0x0010, edit(mad.AttrPortInfo, 64+36, 3<<4)
	var group []byte
	creations := 0
	a.sa = func(r *mad.Request, record []byte) uint16 {
		if r.Bytes[3] == set {
			group = bytes.Clone(record)
			creations++
		}
		if !bytes.HasPrefix(group, record[:16]) {
			return uint16(mad.StatusNoRecords)
		}
		copy(record, group)
		return 0
	}
	want := Group{
		MGID: netip.MustParseAddr("ff12:401b:8010::ffff:ffff"), PKey: 0x8010, QKey: 0x0b1b,
		MTU: 1024, Gbps: 10, PortMTU: 1024, PortGbps: 40,
	}
	for range 2 {
		if got, err := c.CreateGroup(t.Context(), 0x0010); got != want || err != nil {
			t.Errorf("got %+v, %v", got, err)
		}
	}
	if _, err := c.CreateGroup(t.Context(), 0x0020); err == nil || creations != 1 {
		t.Errorf("outside the partition: %v, after %d creations", err, creations)
	}
}
