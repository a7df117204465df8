package netns

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// timeout bounds waits that take milliseconds on an idle machine.
const timeout = time.Minute

// A Server is a daemon in a namespace. It is stopped when the test ends, and if
// the test failed, the end of its log is shown.
type Server struct {
	n      *Namespace
	dir    string
	args   []string
	ready  string // what it logs once it serves
	cmd    *exec.Cmd
	exited chan error
}

// Dnsmasq starts dnsmasq with the given lines of configuration. It has no DNS
// service unless they set a port, and offers addresses without a ping first.
func (n *Namespace) Dnsmasq(config ...string) *Server {
	n.t.Helper()
	s := n.server("started, version")
	text := strings.Join(config, "\n")
	if !strings.Contains("\n"+text, "\nport=") {
		text += "\nport=0"
	}
	s.args = []string{"dnsmasq", "--no-daemon", "--log-facility=-", "--no-resolv", "--no-hosts", "--no-ping",
		"--dhcp-leasefile=" + s.Path("leases"), "--conf-file=" + s.write("conf", text)}
	s.Start()
	return s
}

// Dhcpd starts ISC dhcpd on an interface with the given lines of configuration.
func (n *Namespace) Dhcpd(name string, config ...string) *Server {
	n.t.Helper()
	return n.dhcpd("-4", name, config)
}

// Dhcpd6 is Dhcpd for DHCPv6.
func (n *Namespace) Dhcpd6(name string, config ...string) *Server {
	n.t.Helper()
	return n.dhcpd("-6", name, config)
}

func (n *Namespace) dhcpd(version, name string, config []string) *Server {
	n.t.Helper()
	s := n.server("Server starting service")
	s.args = []string{"dhcpd", version, "-d", "--no-pid", "-cf", s.write("conf", strings.Join(config, "\n")), "-lf", s.write("leases", ""), name}
	s.Start()
	return s
}

// Nginx serves the folder root on port 80, with any further lines for its
// server block. Each line of Path("access.log") holds the time in seconds, the
// client's address, the status, the bytes sent, and the request.
func (n *Namespace) Nginx(root string, config ...string) *Server {
	n.t.Helper()
	s := n.server("start worker process ")
	s.args = []string{"nginx", "-e", "stderr", "-p", s.dir, "-c", s.write("conf", fmt.Sprintf(`
		daemon off; user root; pid pid; error_log stderr notice;
		worker_processes auto; worker_rlimit_nofile 4096;
		events { worker_connections 4096; }
		http {
			client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
			log_format brief '$msec $remote_addr $status $body_bytes_sent $request';
			access_log access.log brief;
			sendfile on;
			server { listen 80 backlog=4096; listen [::]:80; root %q; %s
			}
		}`, root, strings.Join(config, "\n")))}
	s.Start()
	return s
}

// Daemon starts any other server, which must stay in the foreground, and waits
// until its output holds ready.
func (n *Namespace) Daemon(ready, program string, args ...string) *Server {
	n.t.Helper()
	s := n.server(ready)
	s.args = append([]string{program}, args...)
	s.Start()
	return s
}

func (n *Namespace) server(ready string) *Server {
	s := &Server{n: n, dir: n.t.TempDir(), ready: ready}
	n.t.Cleanup(func() {
		const shown = 4 << 10
		s.Stop()
		if log := s.Log(); n.t.Failed() && len(s.args) > 0 {
			n.t.Logf("%s said:\n%s", s.args[0], log[max(0, len(log)-shown):])
		}
	})
	return s
}

// Path returns the path of a file in the server's own folder.
func (s *Server) Path(name string) string { return filepath.Join(s.dir, name) }

// Pid returns the process ID of a server that is running.
func (s *Server) Pid() int { return s.cmd.Process.Pid }

func (s *Server) write(name, text string) string {
	s.n.t.Helper()
	s.n.check(os.WriteFile(s.Path(name), []byte(text+"\n"), 0o600))
	return s.Path(name)
}

// Start starts a stopped server again, with an empty log.
func (s *Server) Start() {
	s.n.t.Helper()
	log, err := os.Create(s.Path("log"))
	s.n.check(err)
	cmd, exited := exec.Command(s.args[0], s.args[1:]...), make(chan error, 1)
	cmd.Stdout, cmd.Stderr = log, log
	s.n.check(errors.Join(s.n.Start(cmd), log.Close()))
	go func() { exited <- cmd.Wait() }()
	s.cmd, s.exited = cmd, exited
	s.Await(s.ready)
}

// Stop ends the server at once, cutting off its clients.
func (s *Server) Stop() {
	s.n.t.Helper()
	s.end(unix.SIGTERM)
}

// Kill ends the server as a crash would.
func (s *Server) Kill() {
	s.n.t.Helper()
	s.end(unix.SIGKILL)
}

func (s *Server) end(signal os.Signal) {
	s.n.t.Helper()
	if s.cmd == nil {
		return
	}
	if err := s.cmd.Process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		s.n.check(err)
	}
	select {
	case <-s.exited:
	case <-time.After(timeout):
		s.n.t.Errorf("%s would not stop, and was killed: %v", s.args[0], s.cmd.Process.Kill())
	}
	s.cmd = nil
}

// Log returns what the server has printed since it started.
func (s *Server) Log() string {
	s.n.t.Helper()
	log, err := os.ReadFile(s.Path("log"))
	if !errors.Is(err, fs.ErrNotExist) {
		s.n.check(err)
	}
	return string(log)
}

// Await waits until the log holds text.
func (s *Server) Await(text string) {
	s.n.t.Helper()
	for limit := time.After(timeout); !strings.Contains(s.Log(), text); {
		select {
		case err := <-s.exited:
			s.cmd = nil
			s.n.t.Fatalf("%s ended before it said %q: %v", s.args[0], text, err)
		case <-limit:
			s.n.t.Fatalf("%s did not say %q within %v", s.args[0], text, timeout)
		case <-time.After(5 * time.Millisecond):
		}
	}
}
