// Package metrics measures a node for Prometheus. No label takes a value that
// grows with runs or hosts, and only a bounded few schedules have series of their own.
package metrics

import (
	"context"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/events"
)

const projectLabel = "project"

// Metrics counts what a node commits, and reads the rest when it is scraped.
type Metrics struct {
	node    *node.Node
	version string
	commits prometheus.Histogram
	work    *work
}

// New starts counting.
func New(n *node.Node, version string) *Metrics {
	m := &Metrics{node: n, version: version, work: newWork(), commits: prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: "belfry_commit_duration_seconds", Help: "How long the journal took to acknowledge the commits that this server decided.",
		Buckets: []float64{.0005, .001, .0025, .005, .01, .025, .05, .1, .25, 1, 5},
	})}
	n.Observe(func(commit node.Committed) {
		if commit.Took > 0 {
			m.commits.Observe(commit.Took.Seconds())
		}
		m.work.count(commit)
	})
	return m
}

// Audience is what a scraper may learn. The zero value learns only of the server's health.
type Audience struct {
	Roles       events.Roles
	ServerAdmin bool
}

func (a Audience) sees(project events.ProjectName) bool {
	return a.ServerAdmin || a.Roles.In(project) != ""
}

// Serve answers a scrape.
func (m *Metrics) Serve(w http.ResponseWriter, r *http.Request, audience Audience) {
	gather := prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return m.gather(r.Context(), audience) })
	promhttp.HandlerFor(gather, promhttp.HandlerOpts{DisableCompression: true, ErrorHandling: promhttp.ContinueOnError}).ServeHTTP(w, r)
}

func (m *Metrics) gather(ctx context.Context, audience Audience) ([]*dto.MetricFamily, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.commits, m.health(ctx))
	if audience.ServerAdmin || audience.Roles != nil {
		// First, since it gives each project its counters.
		registry.MustRegister(m.stateGauges(ctx, audience))
		registry.MustRegister(append(m.work.collectors(), m.shedBytes())...)
	}
	if audience.ServerAdmin {
		registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	}
	families, err := registry.Gather()
	return slices.DeleteFunc(families, func(family *dto.MetricFamily) bool {
		family.Metric = slices.DeleteFunc(family.Metric, func(series *dto.Metric) bool {
			return slices.ContainsFunc(series.Label, func(label *dto.LabelPair) bool {
				return label.GetName() == projectLabel && !audience.sees(events.ProjectName(label.GetValue()))
			})
		})
		return len(family.Metric) == 0
	}), err
}
