package fetch

import (
	"strings"
	"testing"
)

func TestAnEchoOfTheRequestKeepsItsSecrets(t *testing.T) {
	const token = "Zq8xK2mPvR7tW4nB9cLd3FhJ"
	for _, path := range []string{"/" + token + "/k", "/k?" + token} {
		s := serve(t, raw(t, "GET "+path+" HTTP/1.1\r\n\r\n"))
		_, err := new(Client).Get(t.Context(), parse(t, s.URL+path), Request{})
		if err == nil || !strings.Contains(err.Error(), "not HTTP") || strings.Contains(err.Error(), token) {
			t.Errorf("got %v", err)
		}
	}
}
