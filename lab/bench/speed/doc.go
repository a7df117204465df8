// Package speed measures downloads beside other people's clients, natively,
// between network namespaces. It holds only benchmarks: run make bench.
package speed
