package servers

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/lab/netns"
)

func TestLighttpdDigest(t *testing.T) {
	for _, algorithm := range []string{"MD5", "SHA-256"} {
		t.Run(algorithm, func(t *testing.T) {
			r, dir := newRoom(t), t.TempDir()
			users, config := filepath.Join(dir, "users"), filepath.Join(dir, "conf")
			must(t, os.WriteFile(users, []byte("node:open sesame\n"), 0o600))
			must(t, os.WriteFile(config, fmt.Appendf(nil, `
				server.document-root = %q
				server.modules = ("mod_auth", "mod_authn_file")
				auth.backend = "plain"
				auth.backend.plain.userfile = %q
				auth.require = ("/" => ("method" => "digest", "algorithm" => %q, "realm" => "boot files", "require" => "valid-user"))
			`, r.dir, users, algorithm), 0o600))
			r.head.Daemon("server started", "lighttpd", "-D", "-f", config)

			if _, err := r.get("http://node:wrong@" + netns.HeadAddr + "/absent"); err == nil || !strings.Contains(err.Error(), "401") {
				t.Errorf("a wrong password gave %v", err)
			}
			r.getsEverySize("http://node:open%20sesame@"+netns.HeadAddr, 2*threshold)
		})
	}
}
