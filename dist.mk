# Installing and packaging.

VERSION   ?= $(or $(shell git describe --tags --always --dirty 2>/dev/null),dev)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST      ?= dist
PREFIX    ?= $(if $(filter 0,$(shell id -u)),/usr/local,$(HOME)/.local)

release_build = CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)'

.PHONY: install uninstall dist dist-check schemas

install: ## Build belfry into PREFIX/bin: ~/.local, or /usr/local for root
	mkdir -p '$(DESTDIR)$(PREFIX)/bin'
	$(release_build) -o '$(DESTDIR)$(PREFIX)/bin/belfry' ./cmd/belfry
	@case ":$$PATH:" in *':$(PREFIX)/bin:'*) ;; *) echo 'Add $(PREFIX)/bin to your PATH.' ;; esac

uninstall: ## Remove what install built; data stays
	rm -f '$(DESTDIR)$(PREFIX)/bin/belfry'

dist: ## Write an archive for each of PLATFORMS, and their checksums, to dist/
	@set -e; mkdir -p '$(DIST)'; rm -f '$(DIST)'/belfry_*.tar.gz; \
	stage=$$(mktemp -d); trap 'rm -rf "$$stage"' EXIT; \
	for platform in $(PLATFORMS); do \
		os=$${platform%/*}; arch=$${platform#*/}; name=belfry_$(VERSION)_$${os}_$$arch; \
		GOOS=$$os GOARCH=$$arch $(release_build) -o "$$stage/$$name/belfry" ./cmd/belfry; \
		cp -R docs $(wildcard README.md CHANGELOG.md LICENSE*) "$$stage/$$name"; \
		tar -czf '$(DIST)'/$$name.tar.gz -C "$$stage" $$name; \
		echo '$(DIST)'/$$name.tar.gz; \
	done
	@cd '$(DIST)' && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) belfry_*.tar.gz >SHA256SUMS

schemas: build ## Write docs/schema again from the types
	for file in docs/schema/*.json; do bin/belfry schema $$(basename $$file .json) >$$file; done

dist-check: ## Install and package the last commit, and try what comes out
	go test ./cmd/belfry -run TestRelease -release -count 1 -timeout 30m
