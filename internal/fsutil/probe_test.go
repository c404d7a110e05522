package fsutil_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/belfry/belfry/internal/fsutil"
)

func TestAHungPathIsLookedAtOnceUntilItAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mount, looks := make(chan struct{}), make(chan struct{}, 10)
		look := func() string {
			looks <- struct{}{}
			<-mount
			return "there"
		}
		for range 3 {
			if _, answered := fsutil.Promptly("/mnt", look); answered || len(looks) != 1 {
				t.Fatalf("answered is %v after %d looks", answered, len(looks))
			}
		}
		if found, _ := fsutil.Promptly("/srv", func() bool { return true }); !found {
			t.Error("another path is not looked at")
		}
		close(mount)
		synctest.Wait()
		if found, _ := fsutil.Promptly("/mnt", look); found != "there" {
			t.Error("the path is not looked at once it is back")
		}
	})
}

func TestHungWorkIsLeftBehindWhenCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mount := make(chan error)
		defer close(mount)
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if err := fsutil.Until(ctx, func() error { return <-mount }); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	})
}
