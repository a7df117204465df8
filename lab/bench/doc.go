// Package bench times whole boots in guests, beside other loaders. Package speed
// times downloads.
package bench
