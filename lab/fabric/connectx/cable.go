package connectx

import (
	"bufio"
	"io"
	"time"

	"github.com/ibboot/ibboot/lab/fabric/ibswitch"
)

// A frame to or from ibswitch is kind, port, width and speed, and then any
// packet. Four bytes of length go before it.
const (
	framePacket = iota
	framePolling
	frameLinkUp
	frameLinkDown

	frameHeader = 4
	maxFrame    = 68 << 10
)

// readCable takes frames until either end closes the cable.
func (c *Card) readCable() {
	r := bufio.NewReaderSize(c.config.Cable, 4*maxFrame)
	buffer := make([]byte, maxFrame)
	for {
		if _, err := io.ReadFull(r, buffer[:4]); err != nil {
			return
		}
		frame := buffer[:min(be.Uint32(buffer), maxFrame)] // ibswitch sends none larger
		if _, err := io.ReadFull(r, frame); err != nil {
			return
		}
		c.takeFrame(frame)
	}
}

func (c *Card) takeFrame(frame []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(frame) < frameHeader || frame[1] == 0 || int(frame[1]) > len(c.functions) {
		return
	}
	switch f := c.functions[frame[1]-1]; frame[0] {
	case framePacket:
		if p, ok := parsePacket(frame[frameHeader:]); ok {
			f.arrive(p)
		}
	case frameLinkUp:
		if f.port.polling {
			f.port.setRate(ibswitch.Width(frame[2]), ibswitch.Speed(frame[3]))
			f.enter(portInit)
		}
	case frameLinkDown:
		if f.port.state() != portDown {
			f.dropLink()
		}
	}
}

// writeCable sends frames until the card is done or the switch has gone.
func (c *Card) writeCable(done <-chan struct{}) {
	for {
		select {
		case <-done:
			return
		case frame := <-c.outbox:
			if _, err := c.config.Cable.Write(frame); err != nil {
				return
			}
		}
	}
}

// sendFrame queues a frame. Only a framePacket has a packet.
func (f *function) sendFrame(kind byte, p *packet) {
	frame := []byte{0, 0, 0, 0, kind, f.number, 0, 0}
	if p != nil {
		frame = p.appendTo(frame)
	}
	be.PutUint32(frame, uint32(len(frame)-4))
	select {
	case f.outbox <- frame:
	default:
		f.logf("the switch does not keep up, and a frame is lost")
	}
}

// transmit sends a packet from the port. Only SMPs pass before it is active.
func (f *function) transmit(p packet) {
	switch state := f.port.state(); {
	case state == portDown || state != portActive && p.sourceQP != 0:
	case p.dlid == f.port.lid() && p.dlid != permissiveLID:
		f.arrive(p)
	default:
		f.sendFrame(framePacket, &p)
	}
}

// dropLink takes the link down. It trains again if the firmware is running.
func (f *function) dropLink() {
	if f.port.polling {
		f.sendFrame(frameLinkDown, nil)
		f.enter(portDown)
	}
	f.port.polling, f.port.trained = false, time.Now().Add(f.config.Training)
}

// pollLink asks the switch for a link, once the time for training has passed.
func (f *function) pollLink() {
	if f.holding() && len(f.held) == 0 {
		return
	}
	if f.running && !f.port.polling && !time.Now().Before(f.port.trained) {
		f.port.polling = true
		f.sendFrame(framePolling, nil)
	}
}
