package policy

import "golang.org/x/sys/unix"

// allowed calls reach the kernel, unless a refusal below matches. A call that
// is in neither list gets ENOSYS, as if the kernel were too old to have it.
var allowed = []string{
	// Files.
	"open openat openat2 creat close close_range dup dup2 dup3 fcntl flock ioctl lseek",
	"read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2",
	"sendfile splice tee vmsplice copy_file_range pipe pipe2",
	"truncate ftruncate fallocate fadvise64 readahead cachestat",
	"sync syncfs fsync fdatasync sync_file_range",
	"stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2",
	"getdents getdents64 getcwd chdir fchdir mkdir mkdirat rmdir umask",
	"rename renameat renameat2 link linkat symlink symlinkat readlink readlinkat unlink unlinkat",
	"chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utime utimes futimesat utimensat",
	"getxattr lgetxattr fgetxattr getxattrat setxattr lsetxattr fsetxattr setxattrat",
	"listxattr llistxattr flistxattr listxattrat removexattr lremovexattr fremovexattr removexattrat",
	"file_getattr file_setattr",
	"mknod mknodat",       // FIFOs; a device needs a capability on the host
	"name_to_handle_at",   // used to learn mount and cgroup IDs; opening a handle is refused
	"statmount listmount", // tell no more than /proc/self/mountinfo

	// Waiting.
	"select pselect6 poll ppoll epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2",
	"eventfd eventfd2 inotify_init inotify_init1 inotify_add_watch inotify_rm_watch",
	"futex futex_wait futex_waitv futex_wake futex_requeue get_robust_list set_robust_list",
	"io_setup io_destroy io_submit io_cancel io_getevents io_pgetevents", // databases have no fallback

	// Memory.
	"brk mmap munmap mremap mprotect msync madvise mincore remap_file_pages membarrier memfd_create",
	"mlock mlock2 munlock mlockall munlockall mseal map_shadow_stack pkey_alloc pkey_free pkey_mprotect",
	"mbind get_mempolicy set_mempolicy set_mempolicy_home_node migrate_pages move_pages", // JVMs, BLAS

	// Processes.
	"fork vfork clone unshare execve execveat exit exit_group wait4 waitid",
	"getpid getppid gettid getpgid setpgid getpgrp getsid setsid",
	"pidfd_open pidfd_send_signal process_madvise process_mrelease",
	"prctl arch_prctl set_tid_address get_thread_area set_thread_area rseq rseq_slice_yield",
	"getrlimit setrlimit prlimit64 getrusage times uname sysinfo getcpu getrandom",
	"getpriority setpriority ioprio_get ioprio_set sched_yield sched_getaffinity sched_setaffinity",
	"sched_getattr sched_setattr sched_getparam sched_setparam sched_getscheduler sched_setscheduler",
	"sched_get_priority_max sched_get_priority_min sched_rr_get_interval",

	// Debuggers and sanitizers. The PID namespace bounds whom they can reach.
	"ptrace process_vm_readv process_vm_writev pidfd_getfd kcmp",
	"personality",      // they turn off address randomisation
	"uprobe uretprobe", // injected by the kernel when the host traces a program

	// Identity. Without capabilities these can only give something up.
	"getuid geteuid getresuid setuid setreuid setresuid setfsuid capget capset",
	"getgid getegid getresgid setgid setregid setresgid setfsgid getgroups setgroups",

	// Programs that confine themselves further.
	"seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self",
	"lsm_get_self_attr lsm_set_self_attr lsm_list_modules", // as /proc/self/attr
	"chroot", // refused below, except in the nested profile

	// Signals.
	"kill tkill tgkill pause sigaltstack signalfd signalfd4 restart_syscall",
	"rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait",
	"rt_sigqueueinfo rt_tgsigqueueinfo",

	// Time.
	"time gettimeofday clock_gettime clock_getres nanosleep clock_nanosleep alarm getitimer setitimer",
	"timer_create timer_delete timer_gettime timer_settime timer_getoverrun",
	"timerfd_create timerfd_gettime timerfd_settime",
	"adjtimex clock_adjtime", // also how the clock's state is read; a change needs a capability

	// Sockets.
	"socket socketpair bind listen accept accept4 connect shutdown getsockname getpeername",
	"getsockopt setsockopt sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg",

	// System V and POSIX IPC, within the session's own IPC namespace.
	"shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl",
	"mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr",
}

const (
	// A mount namespace would let a session delete protected files, and mount
	// cgroup2 to lift its own limits. No browser needs the others.
	neverNested = unix.CLONE_NEWNS | unix.CLONE_NEWCGROUP | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS
	onlyNested  = unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET
)

var refusals = []Refusal{
	// Typing into a terminal, pasting on a console, and loading a line discipline.
	{Calls: "ioctl", Errno: unix.EPERM, When: []Test{is(1, unix.TIOCSTI, unix.TIOCLINUX, unix.TIOCSETD)}},

	// Other families leave the network namespace (vsock) or load rarely audited modules.
	{Calls: "socket", Errno: unix.EAFNOSUPPORT, When: []Test{isNot(0, unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK)}},
	{Calls: "socketpair", Errno: unix.EAFNOSUPPORT, When: []Test{isNot(0, unix.AF_UNIX)}},
	// getaddrinfo and ss need these two. Netfilter and the rest stay out of reach.
	{Calls: "socket", Errno: unix.EAFNOSUPPORT, When: []Test{is(0, unix.AF_NETLINK), isNot(2, unix.NETLINK_ROUTE, unix.NETLINK_SOCK_DIAG)}},

	// Namespaces.
	{Calls: "clone unshare", Errno: unix.EPERM, When: []Test{hasAny(0, neverNested)}},
	{Calls: "clone unshare", Errno: unix.EPERM, When: []Test{hasAny(0, onlyNested)}, UnlessNested: true},
	{Calls: "unshare", Errno: unix.EPERM, When: []Test{hasAny(0, unix.CLONE_NEWTIME)}}, // to clone, this bit is part of the exit signal
	{Calls: "chroot", Errno: unix.EPERM, UnlessNested: true},
	{Calls: "setns", Errno: unix.EPERM},
	{Calls: "clone3", Errno: unix.ENOSYS}, // a filter cannot read its flags; libc falls back to clone. A launcher has a way past: see sandbox/confine.go

	// Mounts.
	{Calls: "mount umount2 pivot_root", Errno: unix.EPERM},
	{Calls: "open_tree move_mount fsopen fsconfig fsmount fspick mount_setattr", Errno: unix.EPERM},
	{Calls: "open_tree_attr", Errno: unix.ENOSYS},   // too new for libseccomp 2.5; callers fall back to open_tree
	{Calls: "open_by_handle_at", Errno: unix.EPERM}, // opens files that no mount shows

	// Large attack surfaces that ordinary work does without.
	{Calls: "io_uring_setup io_uring_enter io_uring_register", Errno: unix.ENOSYS}, // bypasses this filter; users fall back
	{Calls: "bpf perf_event_open userfaultfd modify_ldt fanotify_init fanotify_mark", Errno: unix.EPERM},

	// State that no namespace keeps apart from the host's.
	{Calls: "add_key request_key keyctl", Errno: unix.EPERM}, // the user's keyrings hold secrets
	{Calls: "syslog", Errno: unix.EPERM},                     // the kernel's log
	{Calls: "memfd_secret", Errno: unix.ENOSYS},              // stops the host from hibernating

	// Administration.
	{Calls: "reboot kexec_load kexec_file_load init_module finit_module delete_module", Errno: unix.EPERM},
	{Calls: "swapon swapoff acct quotactl quotactl_fd iopl ioperm vhangup", Errno: unix.EPERM},
	{Calls: "settimeofday clock_settime sethostname setdomainname", Errno: unix.EPERM},
}
