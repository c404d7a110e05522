package bench

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"github.com/belfry/belfry/cmd/belfry/internal/launch"
	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/hostd"
)

const (
	project = events.DefaultProject
	profile = "fire"
	// waitTimeout bounds each wait for something that should take moments.
	waitTimeout = 2 * time.Minute
)

// rig is servers, hosts and a receiver for their calls, all on loopback in one temporary directory.
type rig struct {
	Options
	site     *launch.Site
	servers  []*launch.Server
	api      *client.Client
	receiver *receiver
	// readyIn is how long the servers took to start.
	readyIn time.Duration
	figures Figures
	// calls and failedCalls are the neighbour's.
	calls       []CallCost
	failedCalls error
	closers     []func()
}

func (r *rig) close() {
	for _, close := range slices.Backward(r.closers) {
		close()
	}
}

// remove keeps trying, since a killed host's keeper outlives it and may still be writing.
func (r *rig) remove(dir string) {
	err := os.RemoveAll(dir)
	for tries := 0; err != nil && tries < 50; tries++ {
		time.Sleep(100 * time.Millisecond)
		err = os.RemoveAll(dir)
	}
	if err != nil {
		r.Printer.Note("Cannot remove the benchmark's data: %v", err)
	}
}

func (r *rig) open(ctx context.Context) error {
	dir, err := os.MkdirTemp(r.Dir, "belfry-bench-")
	if err != nil {
		return err
	}
	r.closers = append(r.closers, func() { r.remove(dir) })
	dir, err = filepath.Abs(dir)
	if err != nil {
		return err
	}
	r.site = launch.NewSite(r.Binary, dir)
	r.site.Env = append(r.site.Env, "BELFRY_ADMIN_TOKEN="+events.NewTokenSecret(), "BELFRY_CLUSTER_SECRET="+rand.Text()+rand.Text())
	for _, variable := range []string{"GOGC", "GOMAXPROCS", "GOMEMLIMIT", "GODEBUG"} {
		if value, set := os.LookupEnv(variable); set {
			r.site.Env = append(r.site.Env, variable+"="+value)
		}
	}
	r.receiver, err = listen(r.Call)
	if err != nil {
		return err
	}
	r.closers = append(r.closers, r.receiver.close)
	if r.Nodes > 1 {
		r.Hosts = max(r.Hosts, 1)
	}
	ctx, cancel := context.WithTimeout(ctx, waitTimeout+time.Duration(r.Hosts)*time.Second)
	defer cancel()
	if err := r.startServers(ctx); err != nil {
		return err
	}
	return r.startHosts(ctx)
}

// hostFile gives each host room for its share of a burst twice over, so that no fire waits for a slot.
// Processes are the exception, as a machine cannot hold any number of them.
func (r *rig) hostFile(id events.HostID) string {
	workers := max(16, min(2*(r.Schedules+r.Items+r.Clients)/max(r.Hosts, 1), 100_000))
	if r.Call == Process {
		workers = min(workers, 256)
	}
	return fmt.Sprintf("id: %s\nmax_workers: %d\nprofiles:\n  %s: %s\n", id, workers, profile, r.receiver.profile)
}

func (r *rig) startServers(ctx context.Context) error {
	switch {
	case r.Nodes > 1:
		peers, err := freeAddresses(r.Nodes)
		if err != nil {
			return err
		}
		for i, address := range peers {
			name := fmt.Sprint("node", i+1)
			r.servers = append(r.servers, r.site.NewServer(name, "server", "--name", name, "--cluster", address, "--peers", strings.Join(peers, ",")))
		}
	case r.Hosts > 0:
		r.servers = append(r.servers, r.site.NewServer("server", "server", r.ServerFlags...))
	default:
		file := filepath.Join(r.site.Dir, "host.yaml")
		if err := os.WriteFile(file, []byte(r.hostFile("bench")), 0o600); err != nil {
			return err
		}
		r.servers = append(r.servers, r.site.NewServer("dev", "dev", "--host-config", file))
	}
	began := time.Now()
	starts, starting := errgroup.WithContext(ctx)
	for _, server := range r.servers {
		r.closers = append(r.closers, server.Kill)
		starts.Go(func() error { return server.Start(starting) })
	}
	if err := starts.Wait(); err != nil {
		return err
	}
	r.readyIn, r.api = time.Since(began), r.servers[0].API
	return nil
}

func freeAddresses(n int) (addresses []string, err error) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses, nil
}

// startHosts runs one host as a process. Several are daemons inside this process, each with its own
// connection and ledger, because a thousand processes would measure little but the machine's memory.
func (r *rig) startHosts(ctx context.Context) error {
	if r.Hosts == 1 {
		host, err := r.servers[0].NewHost(ctx, "bench", r.hostFile("bench"))
		if err != nil {
			return err
		}
		r.closers = append(r.closers, host.Kill)
		return host.Start(ctx)
	}
	life, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	r.closers = append(r.closers, running.Wait, stop)
	bar := r.Printer.Progress("Connecting hosts")
	defer bar.Done()
	for i := range r.Hosts {
		daemon, err := r.openHost(ctx, events.HostID(fmt.Sprint("host", i)), r.servers[i%r.Nodes])
		if err != nil {
			return err
		}
		running.Go(func() { _ = daemon.Run(life) }) // A host that fails shows as missed fires.
		select {
		case <-daemon.Ready():
			bar.Set(i+1, r.Hosts)
		case <-ctx.Done():
			return fmt.Errorf("connect %s: %w", daemon.ID(), ctx.Err())
		}
	}
	return nil
}

// addHost starts a workload's own host. It is stopped, not killed, and before the server, so that it can end its work.
func (r *rig) addHost(ctx context.Context, server *launch.Server, id events.HostID, file string, projects ...events.ProjectName) (*launch.Process, error) {
	host, err := server.NewHost(ctx, id, file, projects...)
	if err != nil {
		return nil, err
	}
	r.closers = append(r.closers, host.Stop)
	return host, host.Start(ctx)
}

func (r *rig) openHost(ctx context.Context, id events.HostID, server *launch.Server) (*hostd.Daemon, error) {
	joined, err := r.api.JoinHost(ctx, wire.NewHost{ID: id})
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(r.site.Dir, string(id))
	if err := os.WriteFile(dir+".yaml", []byte(r.hostFile(id)), 0o600); err != nil {
		return nil, err
	}
	return hostd.Open(hostd.Options{
		Dir: dir, ConfigPath: dir + ".yaml", Log: slog.New(slog.DiscardHandler), Connection: hostd.Connection{Servers: server.NATS, Token: joined.Token},
	})
}

// usage is what the first server's process has used. It is known only where there is a /proc.
type usage struct {
	known bool
	at    time.Time
	// PSS divides each shared page among the processes that map it, and private leaves such pages out.
	// Anonymous also leaves out the program's file, whose pages the kernel can take back.
	pssMiB, privateMiB, anonymousMiB float64
	cpuSecs                          float64
}

func (r *rig) usage() usage {
	process, err := procfs.NewProc(r.servers[0].PID())
	if err != nil {
		return usage{}
	}
	stat, statErr := process.Stat()
	memory, err := process.ProcSMapsRollup()
	return usage{
		known: err == nil && statErr == nil, at: time.Now(), cpuSecs: stat.CPUTime(),
		pssMiB: float64(memory.Pss) / (1 << 20), privateMiB: float64(memory.PrivateClean+memory.PrivateDirty) / (1 << 20),
		anonymousMiB: float64(memory.Anonymous) / (1 << 20),
	}
}

func (f *Figures) addMemory(prefix string, u usage) {
	if u.known {
		f.add(prefix+"pss_mib", u.pssMiB)
		f.add(prefix+"private_mib", u.privateMiB)
	}
}
