// Package scenario holds the tests that boot guests. They are one package, so
// that they overlap while one waits. Package vm describes how to write one.
package scenario
