package vm

import (
	"maps"
	"path/filepath"
)

// Site holds a site's means of trust, made by minisign and openssl.
type Site struct {
	// Key and CA are the paths of its public key and its CA's certificate.
	Key, CA string
	// Server is the path of a certificate for HeadIP, followed by its key.
	Server string

	t   T
	dir string
}

// NewSite makes new keys. Its certificates are valid from now for two days.
func NewSite(t T) *Site {
	t.Helper()
	dir := t.TempDir()
	_, err := host(dir, "sh", "-ec", `
		minisign -G -W -p key.pub -s key.secret
		issue() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "$@"; }
		issue -subj /CN=site-ca -out ca.pem -keyout ca.key
		issue -subj /CN=head -out head.pem -keyout head.key -CA ca.pem -CAkey ca.key \
			-addext subjectAltName=IP:`+HeadIP+` -addext basicConstraints=CA:FALSE
		cat head.pem head.key >server.pem`)
	check(t, err)
	return &Site{filepath.Join(dir, "key.pub"), filepath.Join(dir, "ca.pem"), filepath.Join(dir, "server.pem"), t, dir}
}

// Sign returns the files, each with its signature beside it.
func (s *Site) Sign(files Files) Files {
	s.t.Helper()
	signed := maps.Clone(files)
	for name, content := range files {
		path := TempFile(s.t, content)
		_, err := host(s.dir, "minisign", "-S", "-s", "key.secret", "-m", path)
		check(s.t, err)
		signed[name+".minisig"] = ReadFile(s.t, path+".minisig")
	}
	return signed
}

// Flip returns content with one bit changed, in its last byte but one.
func Flip(content string) string {
	b := []byte(content)
	b[len(b)-2] ^= 1
	return string(b)
}
