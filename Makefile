VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
GOBUILD = CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X opencode-pty-supervisor/internal/version.Version=$(VERSION)'

.PHONY: build run

build:
	$(GOBUILD) -o bin/ ./cmd/...

run: build
	bin/opty run

-include deploy/install.mk
-include plugin/plugin.mk
