# Lets opty's supervisor make user namespaces where AppArmor restricts them, as
# on Ubuntu 24.04. It confines nothing itself. It loads and attaches on Debian
# trixie, whose kernel has no such restriction, and is untested on Ubuntu.
abi <abi/4.0>,
include <tunables/global>

profile opencode-pty "/usr/libexec/opencode-pty-supervisor" flags=(unconfined) {
  userns,

  include if exists <local/opencode-pty>
}
