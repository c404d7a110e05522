package api_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/belfry/belfry/engine/api"
	"github.com/belfry/belfry/engine/server/servertest"
)

// serving calls a real server's handler with no socket in between, to time the API and what is behind it.
func serving(b *testing.B) func(status int, method, path, body string) {
	server := servertest.Start(b)
	handler := api.New(server.Node, api.Config{}).Handler(nil)
	return func(status int, method, path, body string) {
		r, err := http.NewRequest(method, path, strings.NewReader(body))
		if err != nil {
			b.Error(err)
			return
		}
		r.Header.Set("Authorization", "Bearer "+server.Token)
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, r)
		if w.Code != status {
			b.Errorf("%s: %d %s", path, w.Code, w.Body)
		}
	}
}

func BenchmarkCreateSchedule(b *testing.B) {
	serve := serving(b)
	var made atomic.Int64
	b.ReportAllocs()
	b.SetParallelism(8)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			serve(201, "POST", schedules, draft(fmt.Sprint("s", made.Add(1))))
		}
	})
}

func BenchmarkSchedulePage(b *testing.B) {
	serve := serving(b)
	var makers errgroup.Group
	makers.SetLimit(256)
	for i := range 50000 {
		makers.Go(func() error { serve(201, "POST", schedules, draft(fmt.Sprint("s", i))); return nil })
	}
	_ = makers.Wait()
	for _, query := range []string{"limit=50", "cursor=s3", "search=nothing"} {
		b.Run(query, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				serve(200, "GET", schedules+"?"+query, "")
			}
		})
	}
}

func BenchmarkBuildHandler(b *testing.B) {
	service := api.New(servertest.Start(b).Node, api.Config{})
	b.ReportAllocs()
	for b.Loop() {
		service.Handler(nil)
	}
}
