// Package swarm tests and measures ibboot and ibboot-swarm together, in network
// namespaces: a head node whose link is held by tc, and nodes that do dry runs.
package swarm
