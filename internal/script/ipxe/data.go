package ipxe

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/ibboot/ibboot/internal/payload"
	"github.com/ibboot/ibboot/internal/script/env"
)

// This file reads data: URLs, which hold a file in the script itself.

const dataScheme = "data:"

func isData(location word) bool {
	return len(location.Text) >= len(dataScheme) && strings.EqualFold(location.Text[:len(dataScheme)], dataScheme)
}

// inline makes an image of a data: URL. No signature can lie beside it, so it is
// trusted only as far as those who may have written it.
func (m *machine) inline(location word, c call) (*image, error) {
	if err := m.RequireOwn("be part of a data: URL", location); err != nil {
		return nil, err
	}
	content, err := decodeData(location)
	if err != nil {
		return nil, err
	}
	m.Pacer.Work(len(content))
	file, err := payload.FromBytes("a data: URL", content)
	if err != nil {
		return nil, err
	}
	// The content may be a key or a password, so neither name nor URL holds it.
	file.URL, file.ScriptOnly = &url.URL{Scheme: "data", Opaque: "***"}, m.ranUnsigned
	img := &image{file: file, url: file.URL, name: file.URL.String(), origin: location.Origin(), source: m.source(c)}
	return img, m.register(img)
}

// decodeData reads "data:[TYPE][;base64],CONTENT". A label, such as a host name,
// stands only in the content, and is taken as it is.
func decodeData(location word) ([]byte, error) {
	var decoded strings.Builder
	inContent := false
	for w := location; w.Text != ""; w = w.From(1) {
		c := w.Text[0]
		switch label := w.Origins[0] == env.Label; {
		case label && !inContent:
			return nil, env.Refuse("come before the comma of a data: URL", location)
		case label:
		case c == '#':
			if fragment := strings.ToLower(w.Text); strings.HasPrefix(fragment, "#sha") || strings.HasPrefix(fragment, "#md5") {
				return nil, errors.New("a data: URL takes no digest")
			}
			return decodeContent(decoded.String())
		case env.IsEscape(w.Text):
			unescaped, err := url.PathUnescape(w.Text[:3])
			if err != nil {
				return nil, err
			}
			c, w = unescaped[0], w.From(2)
		}
		decoded.WriteByte(c)
		inContent = inContent || c == ','
	}
	return decodeContent(decoded.String())
}

func decodeContent(unescaped string) ([]byte, error) {
	unescaped, _, _ = strings.Cut(unescaped, "\x00") // as in iPXE, only base64 can carry a NUL
	mediaType, content, found := strings.Cut(unescaped, ",")
	if !found {
		return nil, errors.New("a data: URL needs a comma before its content, as in data:,text")
	}
	if !strings.HasSuffix(strings.ToLower(mediaType), ";base64") {
		return []byte(content), nil
	}
	data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(content), ""))
	if err != nil {
		return nil, fmt.Errorf("a data: URL has %w", err)
	}
	return data, nil
}
