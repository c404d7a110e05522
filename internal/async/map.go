// Package async passes work between goroutines.
package async

import (
	"iter"
	"runtime"
	"sync"
)

// share is some items that one goroutine converts, and the error that follows them.
type share[In, Out any] struct {
	items   []In
	results []Out
	err     error
	done    chan struct{}
}

func (s *share[In, Out]) run(convert func(In) (Out, error)) {
	defer close(s.done)
	s.results = make([]Out, 0, len(s.items))
	for _, item := range s.items {
		result, err := convert(item)
		if err != nil {
			s.err = err
			return
		}
		s.results = append(s.results, result)
	}
}

// linesAtATime is enough work to be worth a goroutine.
const linesAtATime = 1000

// Map yields each item converted, working a bounded way ahead. lines says how much work an item is. It stops at the first error.
func Map[In, Out any](items iter.Seq2[In, error], lines func(In) int, convert func(In) (Out, error)) iter.Seq2[Out, error] {
	return func(yield func(Out, error) bool) {
		ahead, stop := make(chan *share[In, Out], runtime.GOMAXPROCS(0)), make(chan struct{})
		var reader sync.WaitGroup
		defer reader.Wait()
		defer close(stop)
		reader.Go(func() {
			defer close(ahead)
			for next := range shares[In, Out](items, lines) {
				go next.run(convert)
				select {
				case ahead <- next:
				case <-stop:
					return
				}
			}
		})
		for next := range ahead {
			<-next.done
			for _, result := range next.results {
				if !yield(result, nil) {
					return
				}
			}
			if next.err != nil {
				var none Out
				yield(none, next.err)
				return
			}
		}
	}
}

func shares[In, Out any](items iter.Seq2[In, error], lines func(In) int) iter.Seq[*share[In, Out]] {
	return func(yield func(*share[In, Out]) bool) {
		next, size := &share[In, Out]{done: make(chan struct{})}, 0
		for item, err := range items {
			next.err = err
			if err != nil {
				break
			}
			next.items = append(next.items, item)
			size += lines(item)
			if size < linesAtATime {
				continue
			}
			if !yield(next) {
				return
			}
			next, size = &share[In, Out]{done: make(chan struct{})}, 0
		}
		yield(next)
	}
}
