#!/bin/bash
# Run a command as root in a throwaway Debian guest: stock cloud kernel, systemd
# as PID 1, pure cgroup v2, no D-Bus, no network device.
#
#   vm.sh DIR COMMAND [ARG...]
#
# DIR is copied to /payload, the command's working directory. Its stdout and
# stderr arrive merged on stdout, and its exit status is ours (125: the guest
# gave none). Settings: VM_SUITE (bookworm|trixie), VM_ARCH (amd64|arm64),
# VM_PACKAGES (more to unpack), VM_CACHE, VM_ACCEL, VM_CPUS, VM_MEM (MiB),
# VM_TIMEOUT (seconds).
# Needs a Debian amd64 host with qemu-system-x86 (qemu-system-arm for arm64),
# e2fsprogs, xz-utils and fakeroot.
set -Eeuo pipefail
trap 'exit 125' ERR
PATH=$PATH:/usr/sbin:/sbin
(($# >= 2)) || { echo "usage: $0 DIR COMMAND [ARG...]" >&2; exit 125; }

suite=${VM_SUITE:-bookworm}
arch=${VM_ARCH:-amd64}
read -ra packages <<<"${VM_PACKAGES-}"
cache=${VM_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/opencode-pty-guest}
image=$cache/$suite-$arch-$(cat "$0" - <<<"${packages[*]}" | sha256sum | cut -c1-12) # editing this file rebuilds
mkdir -p "$cache"
tmp=$(realpath "$(mktemp -d "$cache/tmp.XXXXXX")")
qemu=
trap '[[ -z $qemu ]] || kill "$qemu" 2>/dev/null; rm -rf "$tmp"' EXIT

# Packages are only unpacked: no maintainer scripts, no chroot, and the host's
# apt lists and dpkg lock are not used.
build() {
	local a=$tmp/apt r=$tmp/root out=$tmp/image mirror kernel f
	# shellcheck disable=SC1091,SC2016 # $(REPO_URI) is apt's own syntax
	mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' |
		awk -v s="$(. /etc/os-release; echo "$VERSION_CODENAME")" '$2 == s && !n++ {print $1}')
	[[ $mirror ]] || { echo "vm.sh: no Debian mirror in apt's sources" >&2; exit 125; }
	mkdir -p "$a"/{lists/partial,archives/partial,none} "$r"/usr/{bin,sbin,lib,lib64} "$out"
	: >"$a/status"
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >"$a/sources.list"
	cat >"$a/conf" <<-END
		Dir::Etc { SourceList "$a/sources.list"; SourceParts "$a/none"; };
		Dir::State { Lists "$a/lists"; status "$a/status"; };
		Dir::Cache "$a"; Dir::Cache::pkgcache "pkgcache.bin";
		APT { Architecture "$arch"; Architectures "$arch"; Install-Recommends "false"; Sandbox::User "$(id -un)"; };
		Acquire { Retries "3"; Languages "none"; IndexTargets::deb::DEP-11::DefaultEnabled "false"; };
		#clear APT::Update;
		#clear DPkg;
	END
	apt-get -c "$a/conf" -qq --error-on=any update
	apt-get -c "$a/conf" -qq --download-only install \
		systemd base-files bash dash coreutils util-linux bsdutils perl-base grep sed tar attr busybox dpkg "${packages[@]}"
	kernel=$(apt-cache -c "$a/conf" depends "linux-image-cloud-$arch" | awk '/Depends: linux-image/ {print $2}')
	(cd "$a" && apt-get -c "$a/conf" -qq download "$kernel")

	# This kernel has NVMe and ext4 built in, so it needs no initramfs.
	mkdir "$tmp/kernel"
	dpkg-deb --fsys-tarfile "$a"/linux-image-*.deb |
		tar -x -C "$tmp/kernel" --wildcards './boot/vmlinuz-*' '*/overlay.ko*'
	mv "$tmp"/kernel/boot/vmlinuz-* "$out/vmlinuz"
	xz -dcf "$(find "$tmp/kernel" -name 'overlay.ko*')" >"$r/overlay.ko"
	for f in bin sbin lib lib64; do ln -s "usr/$f" "$r/$f"; done
	for f in "$a"/archives/*.deb; do
		dpkg-deb --fsys-tarfile "$f" | tar -xp -C "$r" --keep-directory-symlink \
			--exclude='./usr/share/'{doc,man,info,locale}
	done
	for f in awk ps find xargs ip hostname insmod; do ln -s busybox "$r/usr/bin/$f"; done
	printf '%s\n' root:x:0:0::/root:/bin/bash tester:x:1000:1000::/home/tester:/bin/bash \
		nobody:x:65534:65534::/:/bin/false >"$r/etc/passwd"
	printf '%s\n' root:x:0: tty:x:5: tester:x:1000: nogroup:x:65534: >"$r/etc/group"
	echo 0123456789abcdef0123456789abcdef >"$r/etc/machine-id"
	# Generators cost seconds under emulation; these units have nothing to do here.
	rm -rf "$r"/usr/lib/systemd/system-generators "$r"/usr/lib/systemd/system/{sysinit,local-fs,sockets,timers}.target.wants
	cat >"$r/etc/systemd/system/vm-run.service" <<-'END'
		[Unit]
		Wants=systemd-journald.service
		After=systemd-journald.service
		[Service]
		ExecStart=/usr/bin/vm-run
		StandardOutput=journal+console
		Environment=HOME=/root SYSTEMD_PAGER= SYSTEMD_COLORS=0
		OOMPolicy=continue
		TasksMax=infinity
		IgnoreSIGPIPE=no
	END
	cat >"$r/usr/bin/vm-run" <<-'END'
		#!/bin/bash
		exec 3>/dev/ttyS1 4>/dev/ttyS2
		stty raw <&3; stty raw <&4
		insmod /overlay.ko
		mkdir /payload && cd /payload &&
			tar -x --no-same-owner < <(dd if=/dev/nvme0n1 bs=1M skip=2048 status=none) && {
			bash .vm-command >&3 2>&3 3>&- 4>&-
			status=$?
			stty raw <&3 # waits for the port to drain
			echo $status >&4; stty raw <&4
		}
		echo b >/proc/sysrq-trigger
	END
	chmod 755 "$r/usr/bin/vm-run"
	fakeroot mkfs.ext4 -q -O ^has_journal -d "$r" "$out/root.img" 2G >/dev/null
	mv -T "$out" "$image" 2>/dev/null || [[ -d $image ]] # a parallel build may have won
}
umask 022
[[ -d $image ]] || build

dir=$(realpath "$1"); shift
printf '%q ' exec "$@" >"$tmp/.vm-command"
# One disk, the payload after the 2 GiB filesystem: with two, names can swap.
cp --sparse=always "$image/root.img" "$tmp/disk"
tar -c --mode=a+rX -C "$dir" . -C "$tmp" .vm-command >>"$tmp/disk"

# The three serial ports are ttyS0 to ttyS2 on either machine.
machine=(qemu-system-x86_64 -M q35 -serial chardev:console -serial chardev:output -serial chardev:status)
[[ $arch == amd64 ]] ||
	machine=(qemu-system-aarch64 -M virt -cpu neoverse-n1 -device "pci-serial-4x,chardev1=console,chardev2=output,chardev3=status")

timeout --foreground "${VM_TIMEOUT:-300}" "${machine[@]}" \
	-accel "${VM_ACCEL:-tcg}" -smp "${VM_CPUS:-2}" -m "${VM_MEM:-1024}" \
	-nodefaults -display none -nic none -no-reboot \
	-kernel "$image/vmlinuz" \
	-append "root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet panic=-1 no_timer_check mitigations=off cryptomgr.notests init=/usr/lib/systemd/systemd systemd.unit=vm-run.service" \
	-drive "if=none,id=disk,format=raw,cache=unsafe,file=$tmp/disk" -device nvme,serial=vm,drive=disk \
	-chardev "file,id=console,path=$tmp/console" -chardev stdio,id=output -chardev "file,id=status,path=$tmp/status" </dev/null &
qemu=$!
wait "$qemu" || echo "vm.sh: qemu failed or timed out ($?)" >&2
qemu=
if [[ ! -s $tmp/status ]]; then
	echo "vm.sh: no exit status from the guest; its console ended:" >&2
	tail -n 40 "$tmp/console" >&2
	exit 125
fi
exit "$(<"$tmp/status")"
