package server_test

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/belfry/belfry/engine/server"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/internal/timing/timingtest"
)

const bucket = "belfry"

// s3 is SeaweedFS on loopback, with one bucket. Servers reach it through a proxy that a test can break.
type s3 struct {
	*minio.Client
	// env leads a server to it.
	env        map[string]string
	down, hung atomic.Bool
}

func startS3(t *testing.T) *s3 {
	if _, err := exec.LookPath("weed"); err != nil {
		t.Skip("SeaweedFS is not installed; .ci/run installs it")
	}
	dir, address := t.TempDir(), servertest.FreeAddress()
	portOf := func(address string) string { _, port, _ := net.SplitHostPort(address); return port }
	config := filepath.Join(dir, "s3.json")
	check(os.WriteFile(config, []byte(`{"identities":[{"name":"test","credentials":[{"accessKey":"key","secretKey":"secret"}],"actions":["Admin"]}]}`), 0o600))
	args := []string{
		"-logtostderr", "server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-volume.max=100", "-volume.minFreeSpace=0", "-filer.localSocket=filer.sock",
		"-s3", "-s3.config=" + config, "-s3.port=" + portOf(address), "-s3.port.iceberg=0", "-s3.localSocket=s3.sock",
	}
	var ports []string
	for _, flag := range []string{"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc"} {
		port := portOf(servertest.FreeAddress())
		args, ports = append(args, "-"+flag+"="+port), append(ports, port)
	}
	var log strings.Builder
	weed := exec.Command("weed", args...)
	weed.Dir, weed.Env, weed.Stderr = dir, []string{"HOME=" + dir, "TMPDIR=" + dir}, &log
	check(weed.Start())
	t.Cleanup(func() {
		_ = weed.Process.Kill()
		_ = weed.Wait()
		for _, port := range ports { // It has no flag for these.
			for _, socket := range must(filepath.Glob("/tmp/seaweedfs-*-grpc-" + port + ".sock")) {
				check(os.Remove(socket))
			}
		}
		if t.Failed() {
			t.Log(log.String()[max(0, log.Len()-2000):])
		}
	})

	store := &s3{Client: must(minio.New(address, &minio.Options{Creds: credentials.NewStaticV4("key", "secret", ""), MaxRetries: 1}))}
	timingtest.Eventually(t, "SeaweedFS stores an object", func() bool {
		_ = store.MakeBucket(t.Context(), bucket, minio.MakeBucketOptions{}) // An earlier try may have made it.
		_, err := store.PutObject(t.Context(), bucket, "ready", strings.NewReader("x"), 1, minio.PutObjectOptions{})
		return err == nil
	})
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for store.hung.Load() && timing.Sleep(t.Context(), 10*time.Millisecond) {
		}
		if store.down.Load() {
			panic(http.ErrAbortHandler)
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	store.env = map[string]string{"AWS_ENDPOINT_URL": proxy.URL, "AWS_ACCESS_KEY_ID": "key", "AWS_SECRET_ACCESS_KEY": "secret", server.SecretVariable: events.NewTokenSecret()}
	return store
}

func (s *s3) names(t *testing.T, prefix string) (names []string) {
	for object := range s.ListObjectsIter(t.Context(), bucket, minio.ListObjectsOptions{Prefix: prefix, Recursive: true}) {
		check(object.Err)
		names = append(names, object.Key)
	}
	return names
}

func (s *s3) read(t *testing.T, name string) []byte {
	object := must(s.GetObject(t.Context(), bucket, name, minio.GetObjectOptions{}))
	defer object.Close()
	return must(io.ReadAll(object))
}

func (s *s3) write(t *testing.T, name string, data []byte) {
	must(s.PutObject(t.Context(), bucket, name, bytes.NewReader(data), int64(len(data)), minio.PutObjectOptions{}))
}

func (s *s3) remove(t *testing.T, name string) {
	check(s.RemoveObject(t.Context(), bucket, name, minio.RemoveObjectOptions{}))
}

func (s *s3) changeByte(t *testing.T, name string) {
	data := s.read(t, name)
	data[20] ^= 1
	s.write(t, name, data)
}
