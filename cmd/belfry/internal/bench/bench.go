// Package bench measures real belfry processes, with default durability, through the API and profiles that anyone uses.
package bench

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/internal/timing"
)

// Call is the kind of profile that each fire starts.
type Call string

const (
	HTTP    Call = "http"
	NATS    Call = "nats"
	Process Call = "process"
)

var errNeedsCalls = errors.New("this workload takes --call http or nats")

// Options shape a workload. Each workload uses those that concern it.
type Options struct {
	// Binary is the belfry to measure, and Dir is where its temporary directory goes.
	Binary, Dir string
	Schedules   int
	Items       int
	Clients     int
	Call        Call
	// With one node and no hosts, the server is `belfry dev`.
	Nodes, Hosts int
	// Lead is the time from the first create to the first fire. If it is zero, one that suffices is found.
	Lead time.Duration
	// For is how long a steady workload lasts.
	For time.Duration
	// Percent scales the neighbour's calls; at 100 they are at their limits.
	Percent int
	// ServerFlags are for a lone server that has separate hosts.
	ServerFlags []string
	Printer     *display.Printer
}

// Figure is one measurement. Its name ends with its unit.
type Figure struct {
	Name  string
	Value float64
}

// Figures are in the order in which they were taken.
type Figures []Figure

func (f *Figures) add(name string, value float64) {
	*f = append(*f, Figure{name, math.Round(value*100) / 100})
}

func (f *Figures) addMillis(name string, d time.Duration) { f.add(name, d.Seconds()*1000) }

// Get is zero for a figure that was not taken.
func (f Figures) Get(name string) float64 {
	if at := slices.IndexFunc(f, func(figure Figure) bool { return figure.Name == name }); at >= 0 {
		return f[at].Value
	}
	return 0
}

// MarshalJSON writes one flat object.
func (f Figures) MarshalJSON() ([]byte, error) {
	object, separator := []byte("{"), ""
	for _, figure := range f {
		object, separator = fmt.Appendf(object, "%s%q:%v", separator, figure.Name, figure.Value), ","
	}
	return append(object, '}'), nil
}

// The figures that count faults. Any but zero means that a promise was broken.
const (
	missed     = "missed"
	duplicated = "duplicated"
)

// Workload takes its figures on a rig that is running and empty.
type Workload func(context.Context, *rig) error

// Report is the outcome of one or more runs of a workload.
type Report struct {
	// Median has each figure's median, but the sum of those that count faults.
	Median Figures   `json:"median"`
	Runs   []Figures `json:"runs"`
	// Calls are the neighbour's in the run that had the longest silence, the worst first.
	Calls []CallCost `json:"calls,omitempty"`

	failedCalls error
}

// Fault is an error if a fire was missed or repeated, or if a call failed and so measured nothing.
func (r Report) Fault() error {
	if r.Median.Get(missed)+r.Median.Get(duplicated) > 0 {
		return errors.New("some fires were missed or repeated")
	}
	return r.failedCalls
}

// Run measures a workload several times, each on new processes and data.
func Run(ctx context.Context, workload Workload, options Options, times int) (report Report, err error) {
	if err := options.check(times); err != nil {
		return report, err
	}
	// Neither a second signal, a hangup nor a closed pipe may end the process before it has removed its servers and their data.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	closedPipes := make(chan os.Signal, 1)
	signal.Notify(closedPipes, syscall.SIGPIPE)
	defer signal.Stop(closedPipes)
	choosesLead := options.Lead == 0
	if choosesLead {
		options.Lead = time.Second + time.Duration(options.Schedules)*300*time.Microsecond
	}
	for len(report.Runs) < times {
		r, err := once(ctx, workload, options)
		if errors.Is(err, errLeadTooShort) && choosesLead {
			options.Lead *= 2
			continue
		}
		if err != nil {
			return report, err
		}
		report.Runs, report.failedCalls = append(report.Runs, r.figures), errors.Join(report.failedCalls, r.failedCalls)
		if report.Calls == nil || r.calls[0].SilenceMs > report.Calls[0].SilenceMs {
			report.Calls = r.calls
		}
	}
	for _, figure := range report.Runs[0] {
		values, sum := make([]float64, times), 0.0
		for i, run := range report.Runs {
			values[i] = run.Get(figure.Name)
			sum += values[i]
		}
		slices.Sort(values)
		if figure.Name == missed || figure.Name == duplicated {
			report.Median.add(figure.Name, sum)
		} else {
			report.Median.add(figure.Name, rank(values, 0.5))
		}
	}
	return report, nil
}

func (o Options) check(times int) error {
	switch {
	case o.Schedules < 0 || o.Clients < 1 || times < 1 || o.Hosts < 0:
		return errors.New("--schedules, --clients and --repeat must be at least 1, and --hosts at least 0")
	case o.Nodes != 1 && o.Nodes != 3 && o.Nodes != 5:
		return fmt.Errorf("--nodes is %d; use 1, 3 or 5", o.Nodes)
	case o.Call != HTTP && o.Call != NATS && o.Call != Process:
		return fmt.Errorf("--call is %.80q; use http, nats or process", o.Call)
	}
	return nil
}

func once(ctx context.Context, workload Workload, options Options) (*rig, error) {
	r := &rig{Options: options}
	defer r.close()
	err := r.open(ctx)
	if err == nil {
		err = workload(ctx, r)
	}
	return r, err
}

// rank is the nearest-rank percentile of sorted values.
func rank[V any](sorted []V, share float64) V {
	return sorted[max(0, int(math.Ceil(share*float64(len(sorted))))-1)]
}

func sleep(ctx context.Context, d time.Duration) error {
	timing.Sleep(ctx, d)
	return ctx.Err()
}
