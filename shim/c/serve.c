// Takes the place of main, and forks a child that calls the real one for each request.
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shim.h"

#define MOST_CHILDREN 1024

typedef int (*main_function)(int, char **, char **);
enum reply { STARTED, ENDED, FAILED };
enum descriptor { REPLIES = 3, FLAGS, DESCRIPTORS };

static main_function real_main;
static pid_t (*bare_fork)(void);
static int control, exits;
static sigset_t original_mask;
static struct prctl_mm_map layout;

static int child_count;
static struct {
  pid_t pid;
  int replies;
} children[MOST_CHILDREN];

static struct {
  uint32_t group, copy_code : 1, flag_areas : 31, argument_count, variable_count;
  // The rest is room to lay the environment out after the arguments.
  char strings[2 * LARGEST_MESSAGE];
} request;
// The variables follow the arguments, as they do on a new process's stack.
static char *arguments[2 * LARGEST_MESSAGE];

static void reply(int socket, enum reply kind, int value) {
  int32_t message[] = {kind, value};
  // A runner that has stopped listening needs no answer, and must not cost us SIGPIPE.
  send(socket, message, sizeof message, MSG_NOSIGNAL);
}

// Learns the fields that PR_SET_MM_MAP must be given back unchanged.
static void read_layout(void) {
  char text[2048];
  int file = open("/proc/self/stat", O_RDONLY);
  ssize_t length = read(file, text, sizeof text - 1);
  close(file);
  text[length < 0 ? 0 : length] = 0;
  char *at = strrchr(text, ')');
  unsigned long long field[48] = {0};
  for (int number = 3; at && number < 48; number++)
    if ((at = strchr(at + 1, ' ')))
      field[number] = strtoull(at, NULL, 10);
  layout = (struct prctl_mm_map){
      .start_code = field[26], .end_code = field[27], .start_stack = field[28],
      .start_data = field[45], .end_data = field[46], .start_brk = field[47], .exe_fd = -1};
}

// Points /proc/self/cmdline and environ at the child's own, where the kernel allows it.
static void publish_command_line(char *arguments_end, char *free_space) {
  char *end = free_space;
  for (char **entry = environ; *entry; entry++) {
    if (strlen(*entry) >= (size_t)(request.strings + sizeof request.strings - end))
      break;
    end = stpcpy(end, *entry) + 1;
  }
  layout.brk = (uintptr_t)sbrk(0);
  layout.arg_start = (uintptr_t)arguments[0];
  layout.arg_end = (uintptr_t)arguments_end;
  layout.env_start = (uintptr_t)free_space;
  layout.env_end = (uintptr_t)end;
  prctl(PR_SET_MM, PR_SET_MM_MAP, &layout, sizeof layout, 0);
}

static void replace_variable(char *assignment) {
  size_t name_length = strcspn(assignment, "=") + 1;
  for (char **entry = environ; *entry; entry++)
    if (strncmp(*entry, assignment, name_length) == 0)
      *entry = assignment;
}

// The kernel's auxiliary values come last, after the two slots that our own variables had.
static void lay_out_environment(char **start) {
  size_t count = 0, room = arguments + sizeof arguments / sizeof *arguments - start;
  while (environ[count])
    count++;
  char **auxiliary = environ + count + 3;
  size_t words = 2;
  while (auxiliary[words - 2])
    words += 2;
  if (count + 1 + words > room)
    return;
  memcpy(start + count + 1, auxiliary, words * sizeof *start);
  environ = memcpy(start, environ, (count + 1) * sizeof *start);
}

static void become_child(const int descriptors[DESCRIPTORS]) {
  const char *area = request.strings;
  for (uint32_t index = 0; index <= request.argument_count + request.variable_count; index++)
    area = strchr(area, 0) + 1;
  bool ready = syscall(SYS_setpgid, 0, request.group, OWN_CALL) == 0;
  for (uint32_t index = 0; index < request.flag_areas; index++, area += sizeof(struct remapping))
    ready = ready && share_flags(area, descriptors[FLAGS]);
  ready = ready && chdir(request.strings) == 0;
  for (int standard = 0; standard < 3; standard++)
    ready = ready && dup2(descriptors[standard], standard) == standard;
  if (!ready) {
    reply(descriptors[REPLIES], FAILED, errno);
    _exit(127);
  }
  for (int index = 0; index < FLAGS + (request.flag_areas > 0); index++)
    close(descriptors[index]);
  for (int index = 0; index < child_count; index++)
    close(children[index].replies);
  close(control);
  close(exits);

  char *next = strchr(request.strings, 0) + 1;
  for (uint32_t index = 0; index < request.argument_count; index++, next = strchr(next, 0) + 1)
    arguments[index] = next;
  char *arguments_end = next;
  lay_out_environment(arguments + request.argument_count + 1);
  for (uint32_t index = 0; index < request.variable_count; index++, next = strchr(next, 0) + 1)
    replace_variable(next);
  publish_command_line(arguments_end, next);
  sigprocmask(SIG_SETMASK, &original_mask, NULL);
  errno = 0;
}

static void reap_children(void) {
  struct signalfd_siginfo signal;
  if (read(exits, &signal, sizeof signal) < 0)
    return;
  int status;
  for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
    for (int index = 0; index < child_count; index++)
      if (children[index].pid == pid) {
        reply(children[index].replies, ENDED, status);
        close(children[index].replies);
        children[index] = children[--child_count];
        break;
      }
}

// The runner has gone, however it went.
static _Noreturn void leave(void) {
  for (int index = 0; index < child_count; index++)
    kill(children[index].pid, SIGKILL);
  _exit(0);
}

// Returns how many descriptors came: one with a remapping, and four or five with a request.
static size_t receive(int descriptors[DESCRIPTORS]) {
  union {
    struct cmsghdr header;
    char room[CMSG_SPACE(DESCRIPTORS * sizeof(int))];
  } rights = {0};
  struct iovec body = {&request, LARGEST_MESSAGE};
  struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1,
                           .msg_control = &rights, .msg_controllen = sizeof rights};
  if (recvmsg(control, &message, 0) <= 0 || message.msg_flags & MSG_CTRUNC ||
      rights.header.cmsg_len < CMSG_LEN(sizeof(int)))
    leave();
  size_t size = rights.header.cmsg_len - CMSG_LEN(0);
  memcpy(descriptors, CMSG_DATA(&rights.header), size);
  return size / sizeof(int);
}

// Returns only in a child.
static void serve(void) {
  bool on_huge_pages = false;
  for (;;) {
    struct pollfd events[] = {{exits, POLLIN, 0}, {control, POLLIN, 0}};
    if (poll(events, 2, -1) < 0 && errno != EINTR)
      leave();
    if (events[0].revents)
      reap_children();
    if (!events[1].revents)
      continue;

    int descriptors[DESCRIPTORS];
    if (receive(descriptors) < FLAGS) {
      if (!remap(&request, descriptors[0]))
        leave();
      close(descriptors[0]);
      continue;
    }
    if (request.copy_code && !on_huge_pages) {
      move_onto_huge_pages();
      on_huge_pages = true;
    }
    errno = EAGAIN;
    pid_t pid = child_count < MOST_CHILDREN ? bare_fork() : -1;
    if (pid == 0) {
      become_child(descriptors);
      return;
    }
    for (int standard = 0; standard < 3; standard++)
      close(descriptors[standard]);
    if (request.flag_areas > 0)
      close(descriptors[FLAGS]);
    if (pid < 0) {
      reply(descriptors[REPLIES], FAILED, errno);
      close(descriptors[REPLIES]);
      continue;
    }
    reply(descriptors[REPLIES], STARTED, pid);
    children[child_count].pid = pid;
    children[child_count++].replies = descriptors[REPLIES];
  }
}

static void greet(char **argv) {
  const char *refusal = reason_to_refuse(argv, control);
  size_t length = refusal ? 0 : describe_libraries(request.strings, LARGEST_MESSAGE);
  bool ready = length > 0;
  if (!ready)
    length = snprintf(request.strings, LARGEST_MESSAGE, "N%s",
                      refusal ? refusal : "its libraries depend on the working folder");
  if (send(control, request.strings, length, MSG_NOSIGNAL) < 0 || !ready)
    _exit(0);
}

static int warm_main(int argc, char **argv, char **envp) {
  end_trial();
  if (!role || argc != 2 || strcmp(argv[1], DECOY) != 0)
    return real_main(argc, argv, envp);
  control = atoi(role);
  // After the greeting, a file that is opened would be taken for some test's.
  read_layout();
  greet(argv);

  // A fresh process would not have run its pthread_atfork handlers.
  if (!(bare_fork = dlsym(RTLD_DEFAULT, "_Fork")))
    bare_fork = fork;
  dlerror();
  sigset_t child_signal;
  sigemptyset(&child_signal);
  sigaddset(&child_signal, SIGCHLD);
  sigprocmask(SIG_BLOCK, &child_signal, &original_mask);
  if ((exits = signalfd(-1, &child_signal, SFD_NONBLOCK)) < 0)
    leave();

  serve();
  return real_main(request.argument_count, arguments, environ);
}

EXPORTED int __libc_start_main(main_function main, int argc, char **argv, void *init, void *fini,
                               void *loader_fini, void *stack_end) {
  __typeof__(__libc_start_main) *start = dlsym(RTLD_NEXT, "__libc_start_main");
  real_main = main;
  return start(warm_main, argc, argv, init, fini, loader_fini, stack_end);
}
