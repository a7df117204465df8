package smc

import "sync"

// A taskQueue runs tasks in order, so many at a time. A large fabric raises
// thousands of questions at once, and a goroutine for each would only wait.
type taskQueue struct {
	limit   int
	workers sync.WaitGroup

	mu      sync.Mutex
	running int
	waiting []func()
}

// Go adds a task, and does not wait. A task may call it.
func (q *taskQueue) Go(task func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.running == q.limit {
		q.waiting = append(q.waiting, task)
		return
	}
	q.running++
	q.workers.Go(func() {
		for ; task != nil; task = q.next() {
			task()
		}
	})
}

// next returns nil if the worker is to end.
func (q *taskQueue) next() (task func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		q.running--
		return nil
	}
	task, q.waiting = q.waiting[0], q.waiting[1:]
	return task
}

// Wait returns once every task has ended.
func (q *taskQueue) Wait() { q.workers.Wait() }
