package async_test

import (
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/belfry/belfry/internal/async"
)

func TestResultsComeInOrderUpToTheFirstError(t *testing.T) {
	errSource, errConvert := errors.New("source"), errors.New("convert")
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		sourceFails, convertFails, readerStops := random.IntN(500), random.IntN(500), random.IntN(500)
		numbers := func(yield func(int, error) bool) {
			for i := range sourceFails {
				if !yield(i, nil) {
					return
				}
			}
			yield(0, errSource)
		}
		double := func(i int) (int, error) {
			if i == convertFails {
				return 0, errConvert
			}
			return 2 * i, nil
		}
		var got error
		count := 0
		for doubled, err := range async.Map(numbers, func(i int) int { return i }, double) {
			got = err
			if err != nil || count == readerStops {
				break
			}
			if doubled != 2*count {
				t.Fatalf("result %d is %d", count, doubled)
			}
			count++
		}
		wantCount, want := min(sourceFails, convertFails, readerStops), error(nil)
		switch wantCount {
		case sourceFails:
			want = errSource
		case convertFails:
			want = errConvert
		}
		if count != wantCount || !errors.Is(got, want) {
			t.Fatalf("got %d results and %v, want %d and %v", count, got, wantCount, want)
		}
	}
}
