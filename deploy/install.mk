PREFIX ?= /usr/local
DIST ?= dist
ARCHES ?= amd64 arm64
# STAGE holds all that needs Go, so that `sudo make install` does not.
STAGE ?= $(DIST)/stage
STAGE_ARCH ?= $(shell go env GOARCH)

NFPM_VERSION = v2.48.0
NFPM ?= $(or $(shell command -v nfpm),$(CURDIR)/.tools/nfpm)
# A package's version starts with a digit, and has no hyphen.
PACKAGE_VERSION = $(shell echo '$(VERSION)' | sed -E 's/-/+/; s/-/./g; s/^v([0-9])/\1/; /^[0-9]+\./!s/^/0.0.0+/')

HELPERS = $(addprefix opencode-pty-,supervisor launcher client mcp)
COMPLETIONS = bash-completion/completions/opty zsh/site-functions/_opty fish/vendor_completions.d/opty.fish
UNITS = system/opencode-pty-supervisor.service user/opencode-pty-supervisor.service user/opencode-pty-supervisor.socket
EXAMPLES = apparmor.profile runit.run system/client-pidfile.conf
ROOT = $(DESTDIR)$(PREFIX)
RELOCATE = sed 's|/usr/libexec/|$(PREFIX)/libexec/|'

.PHONY: stage install uninstall dist $(ARCHES:%=dist-%)

stage:
	rm -rf '$(STAGE)/bin' '$(STAGE)/share'
	GOARCH=$(STAGE_ARCH) $(GOBUILD) -o '$(STAGE)/bin/' ./cmd/...
	CGO_ENABLED=0 go run -trimpath ./deploy/manual '$(STAGE)/share'

install: $(if $(shell command -v go),stage)
	@test -x '$(STAGE)/bin/opty' || { echo 'Go is not on this PATH: run `make stage` as yourself, then this again' >&2; exit 1; }
	umask 022 && mkdir -p '$(ROOT)/bin' '$(ROOT)/libexec' '$(ROOT)/share/man/man1' '$(ROOT)/share/opencode-pty' \
		'$(ROOT)/lib/systemd/system' '$(ROOT)/lib/systemd/user'
	install -m 755 '$(STAGE)/bin/opty' '$(ROOT)/bin/'
	for f in $(HELPERS); do install -m 755 '$(STAGE)/bin/'$$f '$(ROOT)/libexec/' || exit; done
	ln -sf ../libexec/opencode-pty-supervisor '$(ROOT)/bin/'
	install -m 644 '$(STAGE)'/share/man/man1/*.1 '$(ROOT)/share/man/man1/'
	for f in $(COMPLETIONS); do install -D -m 644 '$(STAGE)/share/'$$f '$(ROOT)/share/'$$f || exit; done
	for d in system user; do install -m 644 opencode-pty.slice deploy/opencode.slice '$(ROOT)/lib/systemd/'$$d/ || exit; done
	umask 022 && for f in $(UNITS); do $(RELOCATE) deploy/$$f >'$(ROOT)/lib/systemd/'$$f || exit; done
	umask 022 && for f in $(EXAMPLES); do $(RELOCATE) deploy/$$f >'$(ROOT)/share/opencode-pty/'$${f##*/} || exit; done
	chmod 755 '$(ROOT)/share/opencode-pty/runit.run'
	install -m 644 LICENSE '$(ROOT)/share/opencode-pty/'

uninstall:
	rm -f '$(ROOT)/bin/opty' '$(ROOT)/bin/opencode-pty-supervisor' '$(ROOT)'/share/man/man1/opty-*.1
	for f in $(HELPERS:%=libexec/%) $(COMPLETIONS:%=share/%) share/man/man1/opty.1 share/man/man1/opencode-pty-supervisor.1 \
		$(addprefix share/opencode-pty/,LICENSE $(notdir $(EXAMPLES))) \
		$(addprefix lib/systemd/,$(UNITS) $(foreach d,system user,$d/opencode-pty.slice $d/opencode.slice)); do rm -f '$(ROOT)/'$$f || exit; done
	test ! -d '$(ROOT)/share/opencode-pty' || rmdir --ignore-fail-on-non-empty '$(ROOT)/share/opencode-pty'

dist: $(ARCHES:%=dist-%)
	cd '$(DIST)' && sha256sum opty*$(PACKAGE_VERSION)* >SHA256SUMS

# The tarball is unpacked anywhere, so it leaves the units to `opty setup service`.
$(ARCHES:%=dist-%): dist-%: $(NFPM)
	rm -rf '$(DIST)/$*'
	$(MAKE) install PREFIX=/usr DESTDIR='$(DIST)/$*' STAGE='$(DIST)/$*/stage' STAGE_ARCH=$*
	cd '$(DIST)/$*' && for format in deb rpm; do \
		PACKAGE_ARCH=$* PACKAGE_VERSION=$(PACKAGE_VERSION) '$(NFPM)' package -f '$(CURDIR)/deploy/nfpm.yaml' -p $$format -t .. || exit; done
	tar -czf '$(DIST)/opty-$(PACKAGE_VERSION)-linux-$*.tar.gz' --sort=name --owner=0 --group=0 --numeric-owner \
		--transform 's|^usr|opty-$(PACKAGE_VERSION)|' -C '$(DIST)/$*' usr/bin usr/libexec usr/share
	rm -rf '$(DIST)/$*'

$(CURDIR)/.tools/nfpm:
	GOBIN='$(CURDIR)/.tools' go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)
