.PHONY: plugin lint-plugin test-plugin

PLUGIN_PACKAGES = plugin/node_modules/.installed

# The go.mod keeps `go vet ./...` out of whatever the packages hold.
$(PLUGIN_PACKAGES): plugin/package-lock.json
	cd plugin && npm ci --loglevel=error
	echo 'module node_modules' > plugin/node_modules/go.mod
	touch $@

# Runs $(1) in plugin/ with its packages. Without npm that is a failure in CI, and a skip elsewhere.
with-npm = @if command -v npm >/dev/null; then \
		$(MAKE) --silent $(PLUGIN_PACKAGES) && cd plugin && $(1); \
	else \
		echo '$@ needs Node.js 20.19 or later, and npm; install them with: apt-get install nodejs npm' >&2; [ -z "$$CI" ]; \
	fi

plugin: $(PLUGIN_PACKAGES)
	cd plugin && node bundle.js

lint-plugin:
	$(call with-npm,npx biome ci --error-on-warnings . && npx tsc && node bundle.js --check)

test-plugin: $(if $(OPTY_TEST_BIN),,build)
	$(call with-npm,OPTY_TEST_BIN='$(abspath $(or $(OPTY_TEST_BIN),bin))' sh test/run.sh)
