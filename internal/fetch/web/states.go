package web

import "sync"

// ServerStates keep what has been learnt about each server, so that a server's
// fault costs time only once. The zero value is empty.
type ServerStates[State any] struct {
	mu     sync.Mutex
	states map[string]State
}

// Get returns a server's state, which is zero if nothing is known.
func (s *ServerStates[State]) Get(server string) State {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.states[server]
}

// Update changes a server's state.
func (s *ServerStates[State]) Update(server string, change func(*State)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.states == nil {
		s.states = map[string]State{}
	}
	state := s.states[server]
	change(&state)
	s.states[server] = state
}
