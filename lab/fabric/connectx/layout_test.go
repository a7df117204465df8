package connectx

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

var kernelLayouts = sync.OnceValues(func() (*Layouts, error) {
	dirs, err := filepath.Glob("../../../build/headers/usr/src/*-common/include/linux/mlx5")
	if err != nil || len(dirs) == 0 {
		return nil, errors.Join(err, errors.New("the kernel's headers are not unpacked: run make build/headers"))
	}
	return ReadLayouts(dirs[0])
})

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const sampleHeader = `
enum { MLX5_CMD_OP_FIRST = 0x100, MLX5_CMD_OP_START = 0x100, MLX5_CMD_OP_SECOND = 0xa01 };
struct mlx5_ifc_pair_bits { u8 low[0x3]; /* u8 hidden[0x8]; */ u8 high[0xd]; };
struct mlx5_ifc_sample_bits {
	u8 flag[0x1];
	u8 odd[0x1f];
	struct mlx5_ifc_pair_bits pairs[2];
	union {
		u8 wide[0x40];
		struct mlx5_ifc_pair_bits pair;
	} either;
	u8 table[4][0x8];
	union {
		u8 pas[][0x40];
		DECLARE_FLEX_ARRAY(struct mlx5_ifc_pair_bits, more);
	};
};`

func sampleView(t *testing.T) view {
	layouts := newLayouts()
	check(t, layouts.parse(sampleHeader))
	if got := fmt.Sprint(layouts.opcodes); got != "map[256:FIRST 2561:SECOND]" {
		t.Errorf("the opcodes are %s", got)
	}
	return (&Card{config: Config{Layouts: layouts}}).blank("sample")
}

func TestFieldsLieWhereTheHeaderSays(t *testing.T) {
	v := sampleView(t).fill(values{"flag": 1, "odd": 0x123, "pairs.low": 5, "either.pair.high": 0x1abc, "table": 0x01020304})
	if got, want := fmt.Sprintf("%x", v.bytes), "80000123"+"a0000000"+"1abc000000000000"+"01020304"; got != want {
		t.Errorf("the bytes are %s, want %s", got, want)
	}
	v.bytes = be.AppendUint64(v.bytes, 0x7000)
	if got := v.addresses("pas"); len(got) != 1 || got[0] != 0x7000 {
		t.Errorf("the open array holds %x", got)
	}
}

func TestSettingAFieldChangesNoOther(t *testing.T) {
	v, random := sampleView(t), rand.New(rand.NewPCG(1, 2))
	paths, want := []string{"flag", "odd", "pairs.low", "pairs.high", "either.wide", "table"}, values{}
	for range 1000 {
		path, n := paths[random.IntN(len(paths))], random.Uint64()
		v.set(path, n)
		want[path] = n & (1<<v.find(path).bits - 1)
		for path, n := range want {
			if got := v.get64(path); got != n {
				t.Fatalf("%s is %#x, want %#x", path, got, n)
			}
		}
	}
}

func TestAnUnknownFieldIsReported(t *testing.T) {
	v := sampleView(t)
	var failure error
	v.fail = func(err error) { failure = err }
	if v.get("odd.inner") != 0 || failure == nil || !strings.Contains(failure.Error(), "odd.inner in sample") {
		t.Errorf("the failure is %v", failure)
	}
}

// The kernel names each gap after its offset, which checks the parser's sums.
func TestKernelsOwnOffsets(t *testing.T) {
	layouts, err := kernelLayouts()
	check(t, err)
	for _, name := range []string{"create_qp_in", "create_cq_in", "create_eq_in", "cqc", "eqc", "sqc", "tirc", "set_fte_in"} {
		gaps := 0
		for member, f := range layouts.byName[name].fields {
			if offset, ok := strings.CutPrefix(member, "reserved_at_"); ok {
				gaps++
				if offset != fmt.Sprintf("%x", f.offset) {
					t.Errorf("%s.%s is at %#x", name, member, f.offset)
				}
			}
		}
		if gaps == 0 {
			t.Errorf("%s has no gap to check", name)
		}
	}
}

func TestBadHeadersAreRefused(t *testing.T) {
	for header, want := range map[string]string{
		"struct a { u8 x[8];":                             `starts with ""`,
		"struct a { u8 x[8] u8 y[8]; };":                  `"x" lacks its semicolon`,
		"struct a { struct b x; };":                       `"b" is not defined`,
		"struct a { u32 x; };":                            `starts with "u32"`,
		"struct a { u8 x[0xffffff][0xffffff]; };":         "too large",
		"struct a {" + strings.Repeat(" union {", 100000): "nested too deeply",
		"MLX5_CMD_OP_BIG = 0x10000":                       "opcode BIG",
	} {
		if err := newLayouts().parse(header); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %s", header, err, want)
		}
	}
}

func FuzzParseLayouts(f *testing.F) {
	f.Add(sampleHeader)
	f.Fuzz(func(t *testing.T, header string) {
		layouts := newLayouts()
		if layouts.parse(header) != nil {
			return
		}
		for name, l := range layouts.byName {
			for member, f := range l.fields {
				if f.offset < 0 || f.offset > l.bits || f.bits < 0 || l.bits > maxLayoutBits {
					t.Errorf("%s.%s has %d bits at %d of %d", name, member, f.bits, f.offset, l.bits)
				}
			}
		}
	})
}
