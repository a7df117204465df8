// Package mad turns InfiniBand management datagrams (MADs) into structs and
// back. It does no I/O, and decodes only the fields that ibboot uses. No M_Key
// or SM_Key is ever decoded, so none can reach a log.
package mad

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
)

// Size is the length of every MAD.
const Size = 256

const headerSize = 24

var be = binary.BigEndian

// A Class is a management class.
type Class uint8

// The classes that ibboot speaks.
const (
	ClassSA       Class = 0x03 // subnet administration
	ClassDirected Class = 0x81 // subnet management by directed route
)

// Version returns the version of the class's protocol.
func (c Class) Version() uint8 {
	if c == ClassSA {
		return 2
	}
	return 1
}

const (
	methodGet      = 0x01
	methodSet      = 0x02
	methodResponse = 0x81 // answers both
)

// An Attribute says what a MAD asks about.
type Attribute uint16

// The attributes of subnet management, then those of the SA.
const (
	AttrNodeDescription Attribute = 0x10
	AttrNodeInfo        Attribute = 0x11
	AttrGUIDInfo        Attribute = 0x14
	AttrPortInfo        Attribute = 0x15
	AttrPKeyTable       Attribute = 0x16
	AttrSMInfo          Attribute = 0x20

	attrPortInfoRecord Attribute = 0x12
	attrMCMemberRecord Attribute = 0x38
)

var attributeNames = map[Attribute]string{
	AttrNodeDescription: "NodeDescription",
	AttrNodeInfo:        "NodeInfo",
	AttrGUIDInfo:        "GUIDInfo",
	AttrPortInfo:        "PortInfo",
	AttrPKeyTable:       "PKeyTable",
	AttrSMInfo:          "SMInfo",
	attrPortInfoRecord:  "PortInfoRecord",
	attrMCMemberRecord:  "MCMemberRecord",
}

func (a Attribute) String() string {
	if name, ok := attributeNames[a]; ok {
		return name
	}
	return fmt.Sprintf("attribute %#04x", uint16(a))
}

// ErrMalformed is wrapped by every error about a reply's form.
var ErrMalformed = errors.New("malformed MAD")

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(format, args...))
}

// A Status is the error in a well-formed reply.
type Status uint16

// StatusNoRecords is the SA's "not found".
const StatusNoRecords Status = 0x0300

const (
	statusBusy      = 0x0001
	statusDirection = 0x8000 // set in every directed-route reply
)

var statusNames = map[Status]string{
	statusBusy:      "busy",
	0x0002:          "redirected",
	0x0004:          "unsupported version",
	0x0008:          "unsupported method",
	0x000c:          "unsupported attribute",
	0x001c:          "invalid field or modifier",
	0x0100:          "out of resources",
	0x0200:          "invalid request",
	StatusNoRecords: "no such record",
	0x0400:          "too many records",
	0x0500:          "invalid GID",
	0x0600:          "too few components",
	0x0700:          "denied",
}

func (s Status) Error() string {
	if name, ok := statusNames[s]; ok {
		return fmt.Sprintf("status %#04x (%s)", uint16(s), name)
	}
	return fmt.Sprintf("status %#04x", uint16(s))
}

// An Address says where a MAD goes.
type Address struct {
	LID       uint16
	SL        uint8
	PKeyIndex uint16
	GID       netip.Addr // if valid, the packet has a global route header
}

// A Request is a MAD and its destination.
type Request struct {
	To    Address
	Bytes [Size]byte
}

func newRequest(to Address, class Class, method uint8, attr Attribute) Request {
	r := Request{To: to, Bytes: [Size]byte{1, byte(class), class.Version(), method}}
	be.PutUint16(r.Bytes[16:], uint16(attr))
	return r
}

// Class returns the request's class.
func (r *Request) Class() Class { return Class(r.Bytes[1]) }

// Attribute returns what the request asks about.
func (r *Request) Attribute() Attribute { return Attribute(be.Uint16(r.Bytes[16:])) }

// SetID sets the low half of the transaction id. The kernel owns the rest.
func (r *Request) SetID(id uint32) { be.PutUint32(r.Bytes[12:], id) }

// ID returns the low half of a packet's transaction id, if it has one.
func ID(packet []byte) (uint32, bool) {
	if len(packet) < headerSize {
		return 0, false
	}
	return be.Uint32(packet[12:]), true
}

// Busy reports whether a reply asks for the request to be repeated later.
func Busy(reply []byte) bool {
	return len(reply) >= headerSize && be.Uint16(reply[4:])&statusBusy != 0
}

// Answer checks that reply answers r, and returns the attribute's bytes. The
// error is a Status or wraps ErrMalformed.
func (r *Request) Answer(reply []byte) ([]byte, error) {
	if len(reply) < headerSize {
		return nil, malformed("%d bytes are too few for a header", len(reply))
	}
	status := Status(be.Uint16(reply[4:]))
	if r.Class() == ClassDirected {
		status &^= statusDirection
	}
	switch attr := Attribute(be.Uint16(reply[16:])); {
	case reply[0] != 1 || Class(reply[1]) != r.Class():
		return nil, malformed("the reply has base version %d and class %#02x", reply[0], reply[1])
	case reply[3] != methodResponse:
		return nil, malformed("the reply has method %#02x", reply[3])
	case attr != r.Attribute():
		return nil, malformed("the reply is about %v", attr)
	case status != 0:
		return nil, status
	case r.Class() == ClassSA && len(reply) >= saData:
		return reply[saData:], nil // an SA may leave the padding off
	case len(reply) < Size:
		return nil, malformed("the reply has %d bytes, not %d", len(reply), Size)
	}
	return reply[smpData : smpData+smpDataSize], nil
}

// need checks that an attribute has at least size bytes.
func need(data []byte, size int) error {
	if len(data) < size {
		return malformed("the attribute has %d bytes, not %d", len(data), size)
	}
	return nil
}
