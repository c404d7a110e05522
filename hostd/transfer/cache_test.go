package transfer

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belfry/belfry/events"
)

func TestItemsShareOneDownloadUntilItIsIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := cache{dir: t.TempDir(), archives: map[events.Files]*cached{}}
		defer c.close()
		var downloads atomic.Int64
		use := func(files events.Files) {
			path, release, err := c.get(t.Context(), files, func(f *os.File) error {
				time.Sleep(time.Second)
				if downloads.Add(1) == 1 {
					return context.Canceled
				}
				_, err := f.WriteString("whole")
				return err
			})
			if err == nil {
				defer release()
				if string(must(os.ReadFile(path))) != "whole" {
					t.Error("an item got part of an archive")
				}
			}
		}
		expect := func(wantDownloads int64, wantKept int) {
			t.Helper()
			if kept := len(must(os.ReadDir(c.dir))); downloads.Load() != wantDownloads || kept != wantKept {
				t.Errorf("%d downloads and %d archives kept, want %d and %d", downloads.Load(), kept, wantDownloads, wantKept)
			}
		}
		first := events.Files{Dispatch: "a", Bytes: maxCacheBytes}
		var items sync.WaitGroup
		for range 20 {
			items.Go(func() { use(first) })
		}
		items.Wait()
		use(first)
		expect(2, 1) // The first was cancelled, which fails no other item.
		use(events.Files{Dispatch: "b", Bytes: 1})
		expect(3, 1)
		time.Sleep(idleTimeout + time.Second)
		expect(3, 0)
	})
}
