package image

import (
	"reflect"
	"strings"
	"testing"
	"testing/fstest"
)

// versionOne is what released images hold. It must open whole for ever.
const versionOne = `{
	"version": 1,
	"defaults": [
		"pkey=0x8010"
	],
	"ca": "PEM\n",
	"keys": [
		"RWQ"
	],
	"https_scripts": true
}
`

func load(content string) (Config, error) {
	return Load(fstest.MapFS{Path: {Data: []byte(content)}})
}

func TestVersionOne(t *testing.T) {
	want := Config{Defaults: []string{"pkey=0x8010"}, CA: "PEM\n", Keys: []string{"RWQ"}, HTTPSScripts: true}
	if got, err := load(versionOne); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("Load = %+v, %v", got, err)
	}
	if got, err := want.Encode(); err != nil || string(got) != versionOne {
		t.Errorf("Encode = %s, %v", got, err)
	}
}

func TestOnlyAMissingFileMeansAStockImage(t *testing.T) {
	if c, err := Load(fstest.MapFS{}); err != nil || c.Locked() {
		t.Errorf("no file: %+v, %v", c, err)
	}
	for _, content := range []string{"", "{}", "null", versionOne[:60], `{"version": 2}`} {
		if _, err := load(content); err == nil || !strings.Contains(err.Error(), Path) {
			t.Errorf("%q: error %v does not name the file", content, err)
		}
	}
}
