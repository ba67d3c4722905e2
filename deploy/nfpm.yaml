# `make dist` runs nfpm in a directory that holds `make install PREFIX=/usr`.
# Installing starts nothing: `opty setup service` does that.
name: opty
arch: ${PACKAGE_ARCH}
platform: linux
version: ${PACKAGE_VERSION}
version_schema: none
section: devel
license: MIT
maintainer: The opty project <opty@example.com>
description: |
  Contained, bounded terminals for a coding agent's commands
  opty runs commands in Linux namespaces and cgroups, without root, D-Bus or
  a container image.
contents:
  - {src: usr/bin/opty, dst: /usr/bin/opty}
  - {src: ../libexec/opencode-pty-supervisor, dst: /usr/bin/opencode-pty-supervisor, type: symlink}
  - {src: usr/libexec/*, dst: /usr/libexec/}
  - {src: usr/lib/systemd/system/*, dst: /usr/lib/systemd/system/}
  - {src: usr/lib/systemd/user/*, dst: /usr/lib/systemd/user/}
  - {src: usr/share/man/man1/*, dst: /usr/share/man/man1/}
  - {src: usr/share/opencode-pty, dst: /usr/share/opencode-pty, type: tree}
  - {src: usr/share/bash-completion/completions/opty, dst: /usr/share/bash-completion/completions/opty}
  - {src: usr/share/fish/vendor_completions.d/opty.fish, dst: /usr/share/fish/vendor_completions.d/opty.fish}
  - {src: usr/share/zsh/site-functions/_opty, dst: /usr/share/zsh/vendor-completions/_opty, packager: deb}
  - {src: usr/share/zsh/site-functions/_opty, dst: /usr/share/zsh/site-functions/_opty, packager: rpm}
