package bench

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"path/filepath"
	"sync"
	"time"

	"github.com/prometheus/procfs"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/fsutil"
)

// filesBytes is what Files passes at 100 percent.
const filesBytes = 256 << 20

// Files passes one file of random bytes from a step on one host to a step on another.
func Files(ctx context.Context, r *rig) error {
	size, source := filesBytes*int64(r.Percent)/100, filepath.Join(r.site.Dir, "random")
	if err := writeRandom(source, size); err != nil {
		return err
	}
	pids := []int{r.servers[0].PID()}
	var steps []events.Step
	// The first step links to the file, and the second reads it, so that the time is nearly all the transfer's.
	for i, command := range []string{`ln "$0" "$BELFRY_FILES_OUT/data"`, `cmp "$0" "$BELFRY_FILES_IN/send/data"`} {
		name := []string{"send", "receive"}[i]
		config := fmt.Sprintf("id: %s\nprofiles:\n  %[1]s: {command: [sh, -c, %q, %q]}\n", name, command, source)
		host, err := r.addHost(ctx, r.servers[i%r.Nodes], events.HostID(name), config)
		if err != nil {
			return err
		}
		pids = append(pids, host.PID())
		steps = append(steps, events.Step{ID: events.StepID(name), Profile: events.ProfileName(name)})
	}
	steps[1].Needs = []events.StepID{steps[0].ID}
	if _, err := r.api.SaveWorkflow(ctx, project, "bench/files", events.WorkflowSpec{Steps: steps}); err != nil {
		return err
	}

	stopSampling, began := sampleGrowth(pids), time.Now()
	started, err := r.api.StartRun(ctx, project, wire.NewRun{Target: events.Target{Kind: events.TargetWorkflow, Name: "bench/files"}})
	var run wire.Run
	if err == nil {
		run, err = r.api.AwaitRun(ctx, project, started.Request)
	}
	took, growth := time.Since(began), stopSampling()
	if err != nil {
		return err
	}
	if run.Status != events.Succeeded {
		return fmt.Errorf("the run %s: %s", run.Status, run.Message)
	}
	r.figures.add("files_mib", float64(size)/(1<<20))
	r.figures.add("run_s", took.Seconds())
	for i, name := range []string{"server", "sender", "receiver"} {
		if growth != nil {
			r.figures.add(name+"_growth_mib", growth[i])
		}
	}
	return nil
}

func writeRandom(path string, size int64) error {
	return fsutil.Replace(path, func(w io.Writer) error {
		_, err := io.CopyN(w, rand.Reader, size)
		return err
	})
}

// sampleGrowth follows each process's PSS until stop returns how far it rose, in MiB. That is nil where there is no /proc.
func sampleGrowth(pids []int) (stop func() []float64) {
	first, growth := pssOf(pids), make([]float64, len(pids))
	if first == nil {
		return func() []float64 { return nil }
	}
	ctx, cancel := context.WithCancel(context.Background())
	var sampling sync.WaitGroup
	sampling.Go(func() {
		for sleep(ctx, 50*time.Millisecond) == nil {
			for i, now := range pssOf(pids) {
				growth[i] = max(growth[i], now-first[i])
			}
		}
	})
	return func() []float64 {
		cancel()
		sampling.Wait()
		return growth
	}
}

func pssOf(pids []int) (mib []float64) {
	for _, pid := range pids {
		process, err := procfs.NewProc(pid)
		if err != nil {
			return nil
		}
		memory, err := process.ProcSMapsRollup()
		if err != nil {
			return nil
		}
		mib = append(mib, float64(memory.Pss)/(1<<20))
	}
	return mib
}
