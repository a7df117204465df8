package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ibboot/ibboot/internal/fetch/swarm"
	"github.com/ibboot/ibboot/internal/linux/netif"
	"github.com/ibboot/ibboot/internal/retry"
	"github.com/ibboot/ibboot/internal/text"
)

// interfaceInterval is how often the server looks for new interfaces.
const interfaceInterval = time.Second

var errNoFabric = errors.New("this host has no IPoIB interface; give -listen its address on the boot network")

// A fabricListener listens on loopback and on every IPoIB interface. Linux takes
// packets for any of its addresses from any interface, so each socket is bound to
// an interface in place of an address. It thus also serves addresses that come later.
type fabricListener struct {
	log      *log.Logger
	sockets  map[int]net.Listener // by interface
	accepted chan acceptance

	ctx     context.Context // ends at Close
	stop    context.CancelFunc
	watcher sync.WaitGroup
}

type acceptance struct {
	conn net.Conn
	err  error
}

func listenOnFabric(ctx context.Context, log *log.Logger) (net.Listener, error) {
	links, err := netif.List()
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(links, isIPoIB) {
		return nil, errNoFabric
	}
	l := &fabricListener{log: log, sockets: map[int]net.Listener{}, accepted: make(chan acceptance)}
	l.ctx, l.stop = context.WithCancel(ctx)
	if err := l.follow(); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	l.watcher.Go(l.watch)
	return l, nil
}

// watch follows the interfaces until l is closed.
func (l *fabricListener) watch() {
	for warned := ""; retry.Sleep(l.ctx, interfaceInterval) == nil; {
		if err := l.follow(); err != nil && err.Error() != warned && l.ctx.Err() == nil {
			warned = err.Error()
			l.log.Printf("warning: %s", text.OneLine(err))
		}
	}
}

func isIPoIB(link netif.Link) bool { return link.Type == unix.ARPHRD_INFINIBAND }

// follow opens and closes sockets to fit the interfaces that there are now.
func (l *fabricListener) follow() error {
	const loopbackIndex = 1 // in every network namespace
	links, err := netif.List()
	if err != nil {
		return err
	}
	links = slices.DeleteFunc(links, func(link netif.Link) bool { return link.Index != loopbackIndex && !isIPoIB(link) })
	err = l.closeSockets(links)
	for _, link := range links {
		if l.sockets[link.Index] == nil {
			err = errors.Join(err, l.open(link.Interface))
		}
	}
	return err
}

func (l *fabricListener) open(device netif.Interface) error {
	socket, err := listen(l.ctx, ":"+swarm.Port, func(network, address string, raw syscall.RawConn) error {
		return errors.Join(device.Bind(network, address, raw), tuneSocket(network, address, raw))
	})
	if errors.Is(err, unix.EPERM) {
		return fmt.Errorf("%w; before Linux 5.7 that needs CAP_NET_RAW, so give -listen an address on the boot network", err)
	}
	if err != nil {
		return err
	}
	l.sockets[device.Index] = socket
	l.log.Printf("listening on %s, port %s", device.Name, swarm.Port)
	go l.acceptFrom(socket)
	return nil
}

func (l *fabricListener) acceptFrom(socket net.Listener) {
	for {
		conn, err := socket.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		select {
		case l.accepted <- acceptance{conn, err}:
		case <-l.ctx.Done():
			if err == nil {
				err = conn.Close()
			}
			if err != nil {
				l.log.Printf("warning: %v", err)
			}
			return
		}
	}
}

func (l *fabricListener) closeSockets(but []netif.Link) (err error) {
	for index, socket := range l.sockets {
		if !slices.ContainsFunc(but, func(link netif.Link) bool { return link.Index == index }) {
			err = errors.Join(err, socket.Close())
			delete(l.sockets, index)
		}
	}
	return err
}

func (l *fabricListener) Accept() (net.Conn, error) {
	select {
	case a := <-l.accepted:
		return a.conn, a.err
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

// Addr has no address to give, since there are several.
func (*fabricListener) Addr() net.Addr { return &net.TCPAddr{} }

func (l *fabricListener) Close() error {
	l.stop()
	l.watcher.Wait()
	return l.closeSockets(nil)
}
