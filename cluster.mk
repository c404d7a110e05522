.PHONY: cluster chaos chaos-short fuzz-journal

CLUSTER_DATA ?= .belfry/cluster
SEED ?= 1
CHAOS = $(GO) test -count=1 -v ./cmd/belfry/internal/chaos -run TestChaos -seed $(SEED)

# Three servers and a host on this machine, until Ctrl-C.
cluster: build
	PATH="$(CURDIR)/bin:$$PATH" sh docs/examples/local-cluster.sh $(CLUSTER_DATA)

chaos:
	$(CHAOS) -timeout 60m -faults 200 -fires 100000 -schedules 1200

# One fault of each kind.
chaos-short:
	$(CHAOS) -timeout 10m -faults 10

fuzz-journal:
	$(GO) test ./events/journal -run '^$$' -fuzz FuzzParseMessage -fuzztime 1m
	$(GO) test ./events/journal -run '^$$' -fuzz FuzzDecodeRecord -fuzztime 1m
