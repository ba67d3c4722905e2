VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
GOBUILD = CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X opencode-pty-supervisor/internal/version.Version=$(VERSION)'
FUZZTIME ?= 2m
RACE_LANES ?= soak mcp core project

# Runs a command with $OPTY_TEST_BIN naming a copy of the binaries that every
# user can read, wherever the checkout is.
WITH_BIN = OPTY_TEST_BIN=$$(mktemp -d) && export OPTY_TEST_BIN && trap 'rm -rf "$$OPTY_TEST_BIN"' EXIT && \
	cp bin/* "$$OPTY_TEST_BIN" && chmod -R a+rX "$$OPTY_TEST_BIN" &&
PACKAGES = $$(go list ./... | grep -v /test/)

.PHONY: build run test test-go test-hosts test-race test-race-lanes lint lint-go generate bench bench-guest soak fuzz clean

# The linker leaves its output in the page cache as single pages. A copy starts faster.
build:
	$(GOBUILD) -o .tools/build/ ./cmd/...
	install -D -t bin .tools/build/*

run: build
	bin/opty run

test: test-go test-plugin

# The agents that test/agents runs. Without npm, or on another processor, that lane is skipped.
AGENTS = test/agents/tools/node_modules/.installed
$(AGENTS): test/agents/tools/package-lock.json
	@if command -v npm >/dev/null && [ "$$(uname -m)" = x86_64 ]; then npm ci --loglevel=error --prefix test/agents/tools && touch $@; fi

# Go's cache cannot see what the lanes execute, hence -count=1. A lane that this
# machine cannot run says so in $OPTY_TEST_SKIPS, which go test would not show.
# The emulated guests need the processors to themselves.
test-go: build $(AGENTS)
	@$(WITH_BIN) export OPTY_TEST_SKIPS="$$OPTY_TEST_BIN/skips" && \
	go test -count=1 -timeout 15m $$(go list ./... | grep -v /test/guest) && go test -count=1 -timeout 12m ./test/guest/... && \
	if [ -s "$$OPTY_TEST_SKIPS" ]; then echo Skipped:; sort -u "$$OPTY_TEST_SKIPS"; fi

# Guests that are too slow for CI: runit, rpm, AppArmor, Podman and arm64.
test-hosts:
	go test -count=1 -timeout 60m -tags hosts -v -run '$(or $(HOSTS),Hosts|Arm64)' ./test/guest

test-race: test-race-lanes
	go test -race $(PACKAGES)

# The supervisor and opty are built with the race detector, which needs a C compiler.
test-race-lanes: build
	@$(WITH_BIN) go build -race -o "$$OPTY_TEST_BIN" ./cmd/opencode-pty-supervisor ./cmd/opty && \
	go test -count=1 $(RACE_LANES:%=./test/%)

lint: lint-go lint-plugin

# The linter's cache holds paths, so one that checkouts share gives findings about the wrong tree.
lint-go:
	GOLANGCI_LINT_CACHE=$(CURDIR)/.tools/lint-cache golangci-lint run
	shellcheck $$(git grep -lE '^#!.*[/ ](ba)?sh$$' -- .ci deploy '*.sh')
	go mod tidy -diff

generate: plugin
	go generate ./...

bench: build
	@$(WITH_BIN) go run ./test/bench $(BENCH)

# The start's figure in an emulated guest, where each session's limits are really written.
bench-guest: build
	@$(WITH_BIN) CGO_ENABLED=0 go build -o "$$OPTY_TEST_BIN" ./test/bench && \
	VM_SUITE=trixie VM_PACKAGES='git bubblewrap' VM_TIMEOUT=1200 test/guest/vm.sh "$$OPTY_TEST_BIN" \
		sh -c 'echo $$$$ >/sys/fs/cgroup/cgroup.procs && OPTY_TEST_BIN=. exec ./bench -rows apart'

soak: build
	@$(WITH_BIN) OPTY_SOAK=full go test -count=1 -timeout 90m -v ./test/soak

fuzz:
	@set -e; for package in $(PACKAGES); do for target in $$(go test -list '^Fuzz' $$package | grep '^Fuzz'); do \
		echo "$$package $$target"; go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) $$package | tail -n 3 | tee /dev/stderr | grep -q '^ok'; \
	done; done

clean:
	rm -rf bin dist .tools

include deploy/install.mk
include plugin/plugin.mk
