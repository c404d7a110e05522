GO ?= go

.PHONY: build run test lint

build:
	CGO_ENABLED=0 $(GO) build -trimpath -o bin/belfry ./cmd/belfry

run: build
	bin/belfry dev

test:
	$(GO) test -trimpath -race ./...

lint:
	golangci-lint run ./...
	$(GO) vet -trimpath ./...

include *.mk
