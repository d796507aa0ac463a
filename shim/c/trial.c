// A trial shows what a tool does before main. An observer sees its system calls. What a constructor
// can learn without one is made unreadable here, so that the process exits if it tries.
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "shim.h"

#define MOST_VDSO_PAGES 16

enum step { SHIM_BEGINS = 1, SHIM_ENDS, REACHED_MAIN };

static bool is_trial;
const char *role;

static void announce(enum step step) { syscall(SYS_faccessat, OWN_CALL, NULL, step); }

static void give_up(int signal) { _exit(signal); }

// Returns a string of which only the first `length` bytes can be read.
static char *readable_up_to(const char *string, size_t length) {
  size_t page = getauxval(AT_PAGESZ);
  char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED || length > page || mprotect(pages + page, page, PROT_NONE) != 0)
    give_up(1);
  return memcpy(pages + page - length, string, length);
}

// The clock is read by code that the kernel maps. The kernel changes that mapping only as a whole,
// so the first length that it accepts is the right one.
static void forbid_the_clock(void) {
  char *vdso = (char *)getauxval(AT_SYSINFO_EHDR);
  for (size_t pages = 1; vdso && pages <= MOST_VDSO_PAGES; pages++)
    if (mprotect(vdso, pages * getauxval(AT_PAGESZ), PROT_READ) == 0)
      break;
}

static bool is_named(const char *entry, const char *name) {
  return strncmp(entry, name, strlen(name)) == 0 && entry[strlen(name)] == '=';
}

bool is_our_variable(const char *entry) {
  return is_named(entry, CONTROL_VARIABLE) || is_named(entry, "LD_PRELOAD");
}

// The loader has read ours by now, and no constructor may find them.
static void hide_our_variables(char **variables) {
  char **kept = variables;
  for (char **entry = variables; *entry; entry++) {
    if (is_named(*entry, CONTROL_VARIABLE))
      role = strchr(*entry, '=') + 1;
    char *variable = *entry;
    *entry = NULL;
    if (!is_our_variable(variable))
      *kept++ = variable;
  }
}

// This runs before the C library's own constructor, which sets `environ`.
__attribute__((constructor)) static void begin(int argc, char **argv, char **variables) {
  hide_our_variables(variables);
  is_trial = role && strcmp(role, TRIAL) == 0;
  if (!is_trial || argc != 2)
    return;
  announce(SHIM_BEGINS);
  sigaction(SIGSEGV, &(struct sigaction){.sa_handler = give_up}, NULL);
  argv[1] = readable_up_to(argv[1], 0);
  for (char **entry = variables; *entry; entry++)
    if (strstr(*entry, DECOY))
      *entry = readable_up_to(*entry, strcspn(*entry, "=") + 1);
  forbid_the_clock();
  announce(SHIM_ENDS);
}

void end_trial(void) {
  if (!is_trial)
    return;
  announce(REACHED_MAIN);
  _exit(0);
}
