"""The system calls that a confined process may make. Any call not named here fails with ENOSYS."""

# These act on the caller, on descriptors that it holds, or on paths that Landlock or the private root limits.
ALLOWED = """
    read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek sendfile splice tee copy_file_range
    close close_range dup dup2 dup3 pipe pipe2 flock fsync fdatasync sync_file_range fadvise64 readahead
    stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat getdents getdents64
    getcwd chdir fchdir umask mkdir mkdirat rmdir symlink symlinkat ftruncate
    poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2
    eventfd eventfd2 signalfd signalfd4 timerfd_create timerfd_settime timerfd_gettime
    listen accept accept4 shutdown getsockopt
    sendto recvfrom sendmsg recvmsg sendmmsg recvmmsg
    brk mmap munmap mremap mprotect madvise msync mincore mlock mlock2 munlock membarrier
    mbind get_mempolicy set_mempolicy pkey_alloc pkey_free pkey_mprotect map_shadow_stack
    execve execveat exit exit_group wait4 waitid futex futex_waitv set_robust_list set_tid_address rseq arch_prctl
    rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait sigaltstack restart_syscall pause
    getpid getppid gettid getpgrp getpgid getsid setpgid setsid getuid geteuid getgid getegid getresuid getresgid
    getgroups setuid setgid setreuid setregid setresuid setresgid capget
    getrlimit getrusage getpriority times uname getrandom getcpu
    sched_yield sched_getaffinity sched_getparam sched_getscheduler sched_get_priority_max sched_get_priority_min
    time gettimeofday clock_gettime clock_getres clock_nanosleep nanosleep alarm getitimer setitimer
    timer_create timer_settime timer_gettime timer_getoverrun timer_delete
""".split()

# Programs that meet these expect "not permitted" and "not supported" more than "no such call".
NOT_PERMITTED = "ptrace unshare setns mount umount2 chroot pivot_root setgroups capset sethostname".split()
NOT_SUPPORTED = """
    fallocate getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr
    setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr
""".split()

# Namespaces make these safe. Without them the warden checks or performs each one.
ON_PROCESS = """
    kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo sched_setaffinity sched_setparam sched_setscheduler
""".split()
MODES = {"chmod": 1, "fchmod": 1, "fchmodat": 2}  # with the place of the mode among the arguments
METADATA = "chown lchown fchown fchownat utimensat".split()
LINKS = "link linkat unlink unlinkat".split()

# Descriptor flags, locks, pipe size and seals. Not F_SETOWN, F_SETSIG or leases, which reach other processes.
FCNTL_COMMANDS = (0, 1, 2, 3, 4, 5, 6, 7, 36, 37, 38, 1030, 1031, 1032, 1033, 1034)
# TCGETS, TIOCGPGRP, TIOCGWINSZ, FIONREAD, FIONBIO, FIONCLEX, FIOCLEX and TCGETS2.
IOCTL_REQUESTS = (0x5401, 0x540F, 0x5413, 0x541B, 0x5421, 0x5450, 0x5451, 0x802C542A)
# FICLONE and FICLONERANGE, which programs try before they copy a file.
CLONE_REQUESTS = (0x40049409, 0x4020940D)
# Parent-death signal, reading dumpable, thread names, reading capabilities, timer slack, no_new_privs, naming memory.
PRCTL_OPTIONS = (1, 2, 3, 15, 16, 23, 29, 30, 38, 39, 0x53564D41)
