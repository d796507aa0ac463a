// Looks for what a constructor left in the process that a trial cannot show.
#include <dirent.h>
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <unistd.h>

#include "shim.h"

// A tool that starts with fewer page faults gains nothing worth any risk. LLVM's take thousands.
#define FEWEST_FAULTS 450
#define MOST_DECOYS 16

static int count_entries(const char *folder) {
  DIR *listing = opendir(folder);
  if (!listing)
    return -1;
  int count = 0;
  for (struct dirent *entry; (entry = readdir(listing));)
    count += entry->d_name[0] != '.';
  closedir(listing);
  return count;
}

// The kernel lays the variables out one after another, between the arguments and the program's path.
static bool changed_environment(char **argv) {
  char **entry = argv + 3;
  const char *end = (const char *)getauxval(AT_EXECFN);
  for (const char *laid = strchr(argv[1], 0) + 1; laid < end; laid = strchr(laid, 0) + 1)
    if (!is_our_variable(laid) && *entry++ != laid)
      return true;
  return environ != argv + 3 || *entry;
}

// Addresses that only make sense for the command line that the parent was started with.
struct decoys {
  uintptr_t first_slot, last_slot;
  int string_count;
  const char *strings[MOST_DECOYS];
  bool found;
  int thread;
  bool holds_lock;
};

// Such a lock names the thread that holds it, and a child is another thread.
static bool is_held_lock(const void *start, uintptr_t room, int thread) {
  const pthread_mutex_t *mutex = start;
  const pthread_rwlock_t *lock = start;
  if (room >= sizeof *mutex && mutex->__data.__owner == thread && mutex->__data.__nusers == 1 &&
      mutex->__data.__kind != PTHREAD_MUTEX_NORMAL && (unsigned)mutex->__data.__kind < 1024 &&
      (mutex->__data.__lock == 1 || mutex->__data.__lock == thread))
    return true;
  return room >= sizeof *lock && lock->__data.__cur_writer == thread && lock->__data.__readers == 3 &&
         lock->__data.__writers_futex == 1;
}

static void search(struct decoys *decoys, uintptr_t start, uintptr_t end) {
  if (start >= end)
    return;
  decoys->found |= memmem((void *)start, end - start, DECOY, strlen(DECOY)) != NULL;
  start = (start + sizeof start - 1) & -sizeof start;
  for (const uintptr_t *word = (void *)start; (uintptr_t)(word + 1) <= end; word++) {
    decoys->holds_lock |= *word && is_held_lock(word, end - (uintptr_t)word, decoys->thread);
    if (*word < decoys->first_slot || word == (void *)&environ)
      continue;
    decoys->found |= *word <= decoys->last_slot;
    for (int index = 0; index < decoys->string_count; index++)
      decoys->found |= *word - (uintptr_t)decoys->strings[index] < strlen(decoys->strings[index]);
  }
}

static bool contains(const struct dl_phdr_info *object, const void *address) {
  for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++)
    if (part->p_type == PT_LOAD && (uintptr_t)address - object->dlpi_addr - part->p_vaddr < part->p_memsz)
      return true;
  return false;
}

static int search_object(struct dl_phdr_info *object, size_t size, void *decoys) {
  (void)size;
  // The loader and the C library keep argv too, for themselves alone.
  if (contains(object, (void *)getauxval(AT_BASE)) || contains(object, (void *)search_object) ||
      strstr(object->dlpi_name, "/libc.so."))
    return 0;
  const ElfW(Phdr) *parts = object->dlpi_phdr, *end = parts + object->dlpi_phnum;
  uintptr_t constant_end = 0;
  for (const ElfW(Phdr) *part = parts; part < end; part++)
    if (part->p_type == PT_GNU_RELRO)
      constant_end = part->p_vaddr + part->p_memsz;
  for (const ElfW(Phdr) *part = parts; part < end; part++)
    if (part->p_type == PT_LOAD && part->p_flags & PF_W) {
      uintptr_t start = part->p_vaddr > constant_end ? part->p_vaddr : constant_end;
      search(decoys, object->dlpi_addr + start, object->dlpi_addr + part->p_vaddr + part->p_memsz);
    }
  return 0;
}

static const char *inspect_memory(char **argv) {
  struct decoys decoys = {.first_slot = (uintptr_t)argv, .strings = {argv[1]}, .string_count = 1,
                          .thread = getpid()};
  char **slot = argv + 3;
  for (; *slot; slot++)
    if (strstr(*slot, DECOY) && decoys.string_count < MOST_DECOYS)
      decoys.strings[decoys.string_count++] = *slot;
  decoys.last_slot = (uintptr_t)slot;
  dl_iterate_phdr(search_object, &decoys);

  FILE *maps = fopen("/proc/self/maps", "r");
  if (!maps)
    return "its memory cannot be inspected";
  for (char line[8192]; fgets(line, sizeof line, maps);) {
    unsigned long start, end;
    if (sscanf(line, "%lx-%lx", &start, &end) != 2)
      continue;
    if (strstr(line, "[heap]"))
      search(&decoys, start, end);
  }
  fclose(maps);
  if (decoys.holds_lock)
    return "it takes a lock before main, and keeps it";
  return decoys.found ? "it reads its arguments, folder or per-test variables before main" : NULL;
}

const char *reason_to_refuse(char **argv, int control) {
  struct rusage usage;
  if (getrusage(RUSAGE_SELF, &usage) != 0 || usage.ru_minflt + usage.ru_majflt < FEWEST_FAULTS)
    return "it starts quickly anyway";
  if (dlsym(RTLD_DEFAULT, "__sanitizer_set_report_path"))
    return "it is built with a sanitizer";
  // The shim's own file comes after the control socket, and the listing takes one more.
  close(control + 1);
  if (count_entries("/proc/self/fd") != 5)
    return "it opens files before main";
  if (__fpending(stdout) > 0 || __fpending(stderr) > 0)
    return "it prints before main";
  if (changed_environment(argv))
    return "it changes its environment before main";
  return inspect_memory(argv);
}

struct greeting {
  char *at, *end;
  bool is_usable, searches_working_folder;
};

static void inspect_search_path(struct greeting *greeting, const char *name) {
  void *handle = dlopen(*name ? name : NULL, RTLD_NOLOAD | RTLD_LAZY);
  Dl_serinfo size, *path = NULL;
  if (handle && dlinfo(handle, RTLD_DI_SERINFOSIZE, &size) == 0 && (path = malloc(size.dls_size))) {
    *path = size;
    dlinfo(handle, RTLD_DI_SERINFO, path);
    const Dl_serpath *folders = path->dls_serpath;
    for (unsigned index = 0; index < path->dls_cnt; index++) {
      bool is_working_folder = strcmp(folders[index].dls_name, ".") == 0;
      greeting->searches_working_folder |= is_working_folder;
      greeting->is_usable &= is_working_folder || folders[index].dls_name[0] == '/';
    }
  }
  free(path);
  if (handle)
    dlclose(handle);
}

size_t describe_libraries(char *text, size_t room) {
  struct greeting greeting = {text + 1, text + room, true, false};
  for (struct link_map *object = _r_debug.r_map; object; object = object->l_next) {
    const char *name = object->l_name;
    bool is_library = name[0] == '/' && strncmp(name, "/proc/", 6) != 0;
    if (is_library || !*name)
      inspect_search_path(&greeting, name);
    if (is_library && strlen(name) >= (size_t)(greeting.end - greeting.at))
      return 0;
    if (is_library)
      greeting.at = stpcpy(greeting.at, name) + 1;
  }
  text[0] = greeting.searches_working_folder ? '.' : 'Y';
  return greeting.is_usable ? greeting.at - text : 0;
}
