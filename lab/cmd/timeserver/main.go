// Timeserver answers SNTP requests from the machine's clock. It stands in for
// chrony, whose package would replace the host's own time service.
package main

import (
	"encoding/binary"
	"log"
	"net"
	"time"
)

func main() {
	const server4, stratum, from1900 = 4<<3 | 4, 2, 2208988800
	conn, err := net.ListenPacket("udp", ":123")
	if err != nil {
		log.Fatal(err)
	}
	log.Print("serving the time")
	for question := make([]byte, 48); err == nil; {
		var client net.Addr
		if _, client, err = conn.ReadFrom(question); err != nil {
			break
		}
		now := binary.BigEndian.AppendUint64(nil, uint64(time.Now().Unix()+from1900)<<32)
		answer := append([]byte{server4, stratum, 23: 0}, question[40:]...)
		_, err = conn.WriteTo(append(append(answer, now...), now...), client)
	}
	log.Fatal(err)
}
