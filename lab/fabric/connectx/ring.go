package connectx

import "errors"

// A ring is a power of two of equal entries, in pages of guest memory.
type ring struct {
	pages     []uint64
	logPage   uint32 // in units of 4 KiB
	logStride uint32
	logSize   uint32
	start     uint64 // the offset of entry 0 in the pages
	next      uint32 // the card's place, which does not wrap at the ring's size
}

// entrySize is the size of an event, a completion and a block of a send queue.
const (
	logEntrySize = 6
	entrySize    = 1 << logEntrySize
)

// entry returns a ring's entry with index n.
func (f *function) entry(r *ring, n uint32) ([]byte, error) {
	offset := r.start + uint64(n)%(1<<r.logSize)<<r.logStride
	size := uint64(pageSize) << r.logPage
	if offset/size >= uint64(len(r.pages)) {
		return nil, errors.New("a queue is larger than its pages")
	}
	return f.memory(r.pages[offset/size]+offset%size, 1<<r.logStride)
}

// produce hands an event or a completion to the driver. The driver may be
// polling, so the byte with the ownership bit is written last.
func (f *function) produce(r *ring, e [entrySize]byte) error {
	const last = entrySize - 1
	slot, err := f.entry(r, r.next)
	if err != nil {
		return err
	}
	slot = slot[len(slot)-entrySize:]
	copy(slot, e[:last])
	slot[last] = e[last] | byte(r.next>>r.logSize&1)
	r.next++
	return nil
}

// unread reports whether there are entries beyond the driver's index.
func (r *ring) unread(consumed uint32) bool { return consumed != r.next&mask24 }
