// Does the steps that its arguments name, from left to right. A step is NAME[:A[:B]], and gives a
// number, which is minus errno if a call failed. A check that does not hold exits with 1.
//
// Steps in the program's own name, as in `act+chdir:..`, are done before main. There an A that
// starts with @ is a path from the program's folder.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define STEP(word, result) if (!strcmp(name, word)) return (result)
#define CALL(call) ({ long result = (call); result < 0 ? -errno : result; })
// Only calls that can block are repeated. No signal interrupts the others under lit.
#define BLOCKING(call) CALL(TEMP_FAILURE_RETRY(call))
#define UNKNOWN (-9999)

int library_value(void) __attribute__((weak));

static long last, previous;
static volatile sig_atomic_t caught, ticks;
static char *page, **own_argv;
static int own_argc;
static pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;

static void run(char **steps);

static long hash(const char *text) {
  unsigned sum = 0;
  for (; text && *text; text++) sum = sum * 31 + *text;
  return text ? (long)sum : -1;
}

static long stop_ticks(void) { return setitimer(ITIMER_REAL, &(struct itimerval){0}, 0); }
static void on_signal(int number) { caught++; }
// The ticks end, so that a call that is restarted each time still completes.
static void on_tick(int number) { if (++ticks == 40) stop_ticks(); }

static long handle(int number, void (*handler)(int), const char *flags) {
  struct sigaction action = {.sa_handler = handler, .sa_flags = *flags ? SA_RESTART : 0};
  return CALL(sigaction(number, &action, 0));
}

static long signal_step(const char *name, const char *a, const char *b) {
  int number = atoi(a), ends[2];
  sigset_t set;
  struct sigaction action;
  struct itimerval timer = {{0, 100}, {0, 100}};
  sigemptyset(&set);
  STEP("handle", handle(number, on_signal, b));
  STEP("ignore", handle(number, SIG_IGN, ""));
  STEP("default", handle(number, SIG_DFL, ""));
  STEP("block", (sigaddset(&set, number), sigprocmask(SIG_BLOCK, &set, 0)));
  STEP("unblock", (sigaddset(&set, number), sigprocmask(SIG_UNBLOCK, &set, 0)));
  STEP("raise", (prctl(PR_SET_DUMPABLE, 0), raise(number)));
  STEP("caught", caught);
  STEP("ignored", (sigaction(number, 0, &action), action.sa_handler == SIG_IGN));
  STEP("blocked", (sigprocmask(SIG_BLOCK, 0, &set), sigismember(&set, number)));
  STEP("pending", (sigpending(&set), sigismember(&set, number)));
  STEP("tick", (handle(SIGALRM, on_tick, a), setitimer(ITIMER_REAL, &timer, 0)));
  STEP("alarm", alarm(number) > 0);
  STEP("break-pipe", (pipe(ends), close(ends[0]), CALL(write(ends[1], "x", 1))));
  return UNKNOWN;
}

static long nap(long milliseconds) {
  struct timespec left = {0, milliseconds * 1000000};
  return BLOCKING(nanosleep(&left, &left));
}

static long limit(int resource, const char *soft) {
  struct rlimit both;
  getrlimit(resource, &both);
  if (*soft) both.rlim_cur = atol(soft), setrlimit(resource, &both);
  return both.rlim_cur;
}

static long map_page(int advice) {
  page = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  *page = 1;
  return CALL(madvise(page, 4096, advice));
}

static long process_step(const char *name, const char *a, const char *b) {
  char text[4096] = "";
  int number = 0;
  STEP("setsid", CALL(setsid()) > 0);
  STEP("setpgid", CALL(setpgid(0, 0)));
  STEP("leads-group", getpgrp() == getpid());
  STEP("leads-session", getsid(0) == getpid());
  STEP("group", getpgrp());
  STEP("session", getsid(0));
  STEP("thread-id", syscall(SYS_gettid));
  STEP("wait", BLOCKING(wait(0)) > 0);
  STEP("nap", nap(atol(a)));
  STEP("umask", umask(strtol(a, 0, 8)));
  STEP("nice", nice(atoi(a)));
  STEP("limit", limit(atoi(a), b));
  STEP("personality", personality(*a ? strtol(a, 0, 0) : 0xffffffff));
  STEP("setuid", CALL(setuid(atoi(a))));
  STEP("undumpable", prctl(PR_SET_DUMPABLE, 0));
  STEP("dumpable", prctl(PR_GET_DUMPABLE));
  STEP("adopt", prctl(PR_SET_CHILD_SUBREAPER, 1));
  STEP("adopts", (prctl(PR_GET_CHILD_SUBREAPER, &number), number));
  STEP("follow-parent", prctl(PR_SET_PDEATHSIG, SIGWINCH));
  STEP("follows-parent", (prctl(PR_GET_PDEATHSIG, &number), number != 0));
  STEP("chdir", CALL(chdir(a)));
  STEP("enter", CALL(chdir(getenv(a))));
  STEP("folder", hash(getcwd(text, sizeof text)));
  STEP("setenv", setenv(a, b, 1));
  STEP("unsetenv", unsetenv(a));
  STEP("variable", hash(getenv(a)));
  STEP("has-variable", getenv(a) != 0);
  STEP("environment-follows-arguments", own_argv + own_argc + 1 == environ);
  STEP("map-wiped", map_page(MADV_WIPEONFORK));
  STEP("map-unshared", map_page(MADV_DONTFORK));
  STEP("page", msync(page, 4096, MS_ASYNC) == 0 && *page);
  STEP("lock-mutex", pthread_mutex_lock(&mutex));
  STEP("unlock-mutex", pthread_mutex_unlock(&mutex));
  STEP("address", (long)text ^ (long)&last << 16);
  return UNKNOWN;
}

static long first_digit(int descriptor) {
  char digit = '0' - 1;
  long count = descriptor < 0 ? descriptor : BLOCKING(read(descriptor, &digit, 1));
  return count < 0 ? count : digit - '0';
}

static long count_descriptors(void) {
  int count = 0;
  for (int descriptor = 0; descriptor < 256; descriptor++) count += fcntl(descriptor, F_GETFD) >= 0;
  return count;
}

static long descriptor_step(const char *name, const char *a, const char *b) {
  int descriptor = atoi(a);
  struct stat status, other;
  STEP("close", CALL(close(descriptor)));
  STEP("dup", CALL(dup2(descriptor, atoi(b))));
  STEP("descriptors", count_descriptors());
  STEP("kind", fstat(descriptor, &status) ? -errno : (long)(status.st_mode >> 12));
  STEP("joined", !fstat(descriptor, &status) && !fstat(atoi(b), &other) && status.st_ino == other.st_ino);
  STEP("direction", fcntl(descriptor, F_GETFL) & O_ACCMODE);
  STEP("appends", !!(fcntl(descriptor, F_GETFL) & O_APPEND));
  STEP("blocks", !(fcntl(descriptor, F_GETFL) & O_NONBLOCK));
  STEP("close-on-exec", CALL(fcntl(descriptor, F_SETFD, FD_CLOEXEC)));
  STEP("closes-on-exec", CALL(fcntl(descriptor, F_GETFD)));
  STEP("offset", CALL(lseek(descriptor, 0, SEEK_CUR)));
  STEP("take", first_digit(descriptor));
  STEP("say", BLOCKING(write(descriptor, b, strlen(b))));
  STEP("print", dprintf(1, "%ld\n", last));
  return UNKNOWN;
}

static long read_file(int folder, const char *path, int flags) {
  long descriptor = CALL(openat(folder, path, O_RDONLY | flags)), digit = first_digit(descriptor);
  if (descriptor >= 0) close(descriptor);
  return digit;
}

static long write_file(const char *path, int flags, const char *text) {
  long descriptor = CALL(open(path, O_WRONLY | O_CREAT | flags, 0666));
  if (descriptor < 0) return descriptor;
  write(descriptor, text, strlen(text));
  return close(descriptor);
}

static long reopen(const char *path) {
  char other[64];
  sprintf(other, "/proc/self/fd/%d", open(path, O_PATH));
  return read_file(AT_FDCWD, other, 0);
}

// It goes by the listing alone, and never looks at an entry.
static long count_entries(const char *path, const char *type) {
  DIR *listing = opendir(path);
  if (!listing) return -errno;
  long count = 0;
  for (struct dirent *entry; (entry = readdir(listing));)
    count += *entry->d_name != '.' && (!*type || entry->d_type == atoi(type));
  closedir(listing);
  return count;
}

static long count_misses(const char *path) {
  long misses = 0;
  for (int round = 0; round < 40; round++) misses += access(path, F_OK) != 0;
  return misses > 0;
}

static int stat_handle(const char *path, struct stat *status) { return fstat(open(path, O_PATH), status); }

static long is_newer(int (*look)(const char *, struct stat *), const char *a, const char *b) {
  struct stat first, second;
  if (look(a, &first) || look(b, &second)) return -errno;
  long seconds = first.st_mtim.tv_sec - second.st_mtim.tv_sec;
  return seconds ? seconds > 0 : first.st_mtim.tv_nsec > second.st_mtim.tv_nsec;
}

static long load(const char *path, int flags) {
  void *library = dlopen(path, flags);
  int (*value)(void) = library ? dlsym(library, "library_value") : 0;
  return value ? value() : -1;
}

static long file_step(const char *name, const char *a, const char *b) {
  struct stat status;
  char text[4096] = "";
  glob_t found = {0};
  STEP("open", CALL(open(a, O_RDONLY)));
  STEP("read", read_file(AT_FDCWD, a, 0));
  STEP("read-at", read_file(open(a, O_PATH), b, 0));
  STEP("read-no-link", read_file(AT_FDCWD, a, O_NOFOLLOW));
  STEP("reopen", reopen(a));
  STEP("write", write_file(a, O_TRUNC, b));
  STEP("append", write_file(a, O_APPEND, b));
  STEP("create", write_file(a, O_EXCL, b));
  STEP("mkdir", CALL(mkdir(a, 0777)));
  STEP("remove", CALL(remove(a)));
  STEP("rename", CALL(rename(a, b)));
  STEP("symlink", CALL(symlink(a, b)));
  STEP("link", CALL(link(a, b)));
  STEP("chown", CALL(chown(a, atoi(b), -1)));
  STEP("chmod", CALL(chmod(a, strtol(b, 0, 8))));
  STEP("lock", BLOCKING(flock(open(a, O_RDWR | O_CREAT, 0666), LOCK_EX)));
  STEP("access", !access(a, atoi(b)));
  STEP("misses", count_misses(a));
  STEP("type", lstat(a, &status) ? -errno : (long)(status.st_mode >> 12));
  STEP("size", stat(a, &status) ? -errno : status.st_size);
  STEP("handle-size", stat_handle(a, &status) ? -errno : status.st_size);
  STEP("has-mode", !stat(a, &status) && status.st_mode & strtol(b, 0, 8));
  STEP("target", (readlink(a, text, sizeof text - 1), hash(text)));
  STEP("list", count_entries(a, b));
  STEP("glob", (snprintf(text, sizeof text, "%s/*%s", a, b), glob(text, 0, 0, &found), found.gl_pathc));
  STEP("newer", is_newer(stat, a, b));
  STEP("handle-newer", is_newer(stat_handle, a, b));
  STEP("load", load(a, RTLD_LAZY));
  STEP("load-now", load(a, RTLD_NOW));
  STEP("linked", library_value ? library_value() : -1);
  return UNKNOWN;
}

static long check(int holds) {
  if (!holds) dprintf(2, "the last two values are %ld and %ld\n", previous, last), exit(1);
  return last;
}

static long check_step(const char *name, const char *a, const char *b) {
  STEP("is", check(last == atol(a)));
  STEP("isnt", check(last != atol(a)));
  STEP("same", check(last == previous));
  STEP("differs", check(last != previous));
  STEP("text", hash(a));
  return UNKNOWN;
}

static void step(char *word) {
  long (*kinds[])(const char *, const char *, const char *) = {
      check_step, signal_step, process_step, descriptor_step, file_step};
  char *name = strsep(&word, ":"), *a = strsep(&word, ":"), path[4096];
  if (a && *a == '@') {
    int length = strrchr(*own_argv, '/') - *own_argv;
    snprintf(path, sizeof path, "%.*s/%s", length, *own_argv, a + 1);
    a = path;
  }
  long value = UNKNOWN;
  for (int kind = 0; kind < 5 && value == UNKNOWN; kind++) value = kinds[kind](name, a ?: "", word ?: "");
  if (value == UNKNOWN) dprintf(2, "unknown step %s\n", name), exit(2);
  previous = last, last = value;
}

static void *run_in_thread(void *steps) { run(steps); return 0; }

static void end_as(pid_t child) {
  int status;
  if (BLOCKING(waitpid(child, &status, 0)) < 0) exit(3);
  exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

// The steps here say where, or with what, the rest of the arguments go on.
static void run(char **steps) {
  for (; *steps; steps++) {
    pid_t child;
    pthread_t thread;
    if (!strcmp(*steps, "fork")) {
      if ((child = fork())) end_as(child);
    } else if (!strcmp(*steps, "background")) {
      if (fork()) exit(0);
    } else if (!strcmp(*steps, "thread")) {
      pthread_create(&thread, 0, run_in_thread, steps + 1);
      pthread_join(thread, 0);
    } else if (!strcmp(*steps, "exec")) {
      stop_ticks();
      execvp(steps[1], steps + 1);
      exit(127);
    } else if (!strncmp(*steps, "words:", 6)) {
      exit(own_argv + own_argc - steps - 1 != atoi(*steps + 6));
    } else {
      step(strdupa(*steps));
    }
  }
  exit(0);
}

__attribute__((constructor)) static void before_main(int argc, char **argv) {
  // A pointer to the arguments that outlived this function would keep the tool from being warmed.
  own_argv = argv;
  char *steps = strdupa(basename(*argv));
  for (strsep(&steps, "+"); steps;) step(strsep(&steps, "+"));
  own_argv = 0;
}

int main(int argc, char **argv) {
  own_argc = argc, own_argv = argv;
  run(argv + 1);
}
