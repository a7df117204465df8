package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ibboot/ibboot/cmd/internal/options"
	"github.com/ibboot/ibboot/internal/report"
)

const root = "../.."

func readPage(t *testing.T, path string) string {
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

func pages(t *testing.T) []string {
	docs, err := filepath.Glob(root + "/docs/*.md")
	if err != nil || len(docs) == 0 {
		t.Fatal("no docs: ", err)
	}
	return append(docs, root+"/README.md")
}

// captures returns what the pattern's one group matches, each time.
func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func TestDocsListEveryOption(t *testing.T) {
	_, section, _ := strings.Cut(readPage(t, root+"/docs/options.md"), "\n## Options\n")
	section, _, _ = strings.Cut(section, "\n## ")
	if listed := captures("(?m)^\\| `([^`]+)` \\|", section); !slices.Equal(listed, options.Names()) {
		t.Errorf("docs/options.md lists\n%q, and the code has\n%q", listed, options.Names())
	}
}

func TestDocsHaveASectionForEveryFaultCode(t *testing.T) {
	if sections := captures("(?m)^## `([^`]+)`$", readPage(t, root+"/docs/troubleshooting.md")); !slices.Equal(sections, report.Codes) {
		t.Errorf("docs/troubleshooting.md has\n%q, and the code has\n%q", sections, report.Codes)
	}
}

func TestDocsUseOnlyOptionsThatExist(t *testing.T) {
	for _, path := range pages(t) {
		for _, name := range captures(`\bibboot\.([a-z-]+)=`, readPage(t, path)) {
			if !slices.Contains(options.Names(), name) {
				t.Errorf("%s uses ibboot.%s", path, name)
			}
		}
	}
}

func TestDocsAreLinkedAndLinksLeadSomewhere(t *testing.T) {
	readme := readPage(t, root+"/README.md")
	for _, path := range pages(t) {
		if name := filepath.Base(path); name != "README.md" && !strings.Contains(readme, "(docs/"+name+")") {
			t.Errorf("the README does not link to docs/%s", name)
		}
		for _, target := range captures(`\]\(([^)#:]+)[)#]`, readPage(t, path)) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(path), target)); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}

func TestDocsNameOnlyFilesThatExist(t *testing.T) {
	for _, page := range []string{"architecture.md", "lab.md"} {
		for _, path := range captures("`((?:cmd|ibboot|internal|ipoib|lab|smc)/[^`]+)`", readPage(t, root+"/docs/"+page)) {
			if _, err := os.Stat(filepath.Join(root, path)); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}

func TestImportsRunDownTheTableInTheDocs(t *testing.T) {
	const module = "github.com/ibboot/ibboot/"
	_, table, _ := strings.Cut(readPage(t, root+"/docs/architecture.md"), "\n## Packages\n")
	rows := map[string]int{}
	for row, cell := range captures(`(?m)^\| ([^|]+) \|`, table) {
		for _, name := range captures("`([^`]+)`", cell) {
			rows[name] = row
		}
	}
	rowOf := func(pkg string) int {
		for dir := strings.TrimPrefix(pkg, module); dir != "."; dir = filepath.Dir(dir) {
			if row, listed := rows[dir]; listed {
				return row
			}
		}
		t.Fatalf("the table has no row for %s", pkg)
		return 0
	}
	listing, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(listing)) {
		packages := strings.Fields(line)
		for _, imported := range packages[1:] {
			if !strings.HasPrefix(line, module+"lab/") && strings.HasPrefix(imported, module) && rowOf(imported) < rowOf(packages[0]) {
				t.Errorf("%s imports %s, which is above it", packages[0], imported)
			}
		}
	}
}
