version: "2"

run:
  build-tags:
    - libseccomp
    - guest
    - hosts

linters:
  default: standard
  enable:
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    errcheck:
      exclude-functions:
        # Releasing a descriptor that nothing was written to cannot lose anything.
        - golang.org/x/sys/unix.Close
  exclusions:
    presets:
      - std-error-handling
    paths:
      - node_modules

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
