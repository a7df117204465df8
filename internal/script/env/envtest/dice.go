package envtest

import (
	"fmt"
	"math/rand/v2"
)

// Dice make the choices of a generator of configs, the same ones for each seed.
type Dice struct {
	*rand.Rand
	serial int
}

// NewDice returns the Dice of a seed.
func NewDice(seed uint64) *Dice { return &Dice{Rand: rand.New(rand.NewPCG(seed, 0))} }

// Chance is true in so many cases of a hundred.
func (d *Dice) Chance(percent int) bool { return d.IntN(100) < percent }

// Pick returns one of the choices.
func (d *Dice) Pick(choices ...string) string { return choices[d.IntN(len(choices))] }

// Maybe returns a line in so many cases of a hundred.
func (d *Dice) Maybe(percent int, line string) string {
	if d.Chance(percent) {
		return line + "\n"
	}
	return ""
}

// Name returns a name that it has not returned before.
func (d *Dice) Name(prefix string) string {
	d.serial++
	return fmt.Sprint(prefix, d.serial)
}
