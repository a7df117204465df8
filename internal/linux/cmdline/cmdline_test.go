package cmdline

import (
	"slices"
	"testing"
)

func TestAppendedArgumentsAreTheKernels(t *testing.T) {
	for line, want := range map[string]string{
		"": "x", "a  b": "a  b x", "a -- b -- c": "a x -- b -- c", "-- b": "x -- b", "a --": "a x --", "a --b": "a --b x",
		`a="b -- c"`: `a="b -- c" x`, `a="b -- c" -- d`: `a="b -- c" x -- d`, "a\t--\tb": "a x\t--\tb", `a b="open`: `a x b="open`,
	} {
		if got := Append(line, "x"); got != want {
			t.Errorf("%q becomes %q, want %q", line, got, want)
		}
	}
}

func texts(args []Arg) (texts []string) {
	for _, a := range args {
		texts = append(texts, a.Text)
	}
	return texts
}

func FuzzAppend(f *testing.F) {
	f.Add(`root=/dev/nfs note="a -- b" -- single`)
	f.Add("a\n\"")
	f.Fuzz(func(t *testing.T, line string) {
		want := append(texts(Kernel(line)), "x=1")
		if got := texts(Kernel(Append(line, "x=1"))); !slices.Equal(got, want) {
			t.Errorf("%q: the kernel sees %q, want %q", line, got, want)
		}
	})
}
