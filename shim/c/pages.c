// A fork inherits no page tables for mapped files, so each child would fault the tool's code in
// again, a few pages at a time. Anonymous huge pages are inherited, 2 MiB an entry.
#include <link.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include "shim.h"

#define HUGE_PAGE ((uintptr_t)2 << 20)

static uintptr_t round_up(uintptr_t address) { return (address + HUGE_PAGE - 1) & -HUGE_PAGE; }

// Replaces the whole huge pages within [start, end) by a copy. On any failure they stay as they are.
static void replace_by_copy(uintptr_t start, uintptr_t end, int protection) {
  start = round_up(start);
  end &= -HUGE_PAGE;
  if (start >= end)
    return;
  size_t size = end - start;
  char *room = mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED)
    return;
  char *copy = (char *)round_up((uintptr_t)room);
  if (madvise(copy, size, MADV_HUGEPAGE) == 0) {
    memcpy(copy, (void *)start, size);
    __builtin___clear_cache(copy, copy + size);
    if (mprotect(copy, size, protection) == 0)
      mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, (void *)start);
  }
  munmap(room, size + HUGE_PAGE);
}

static int move_object(struct dl_phdr_info *object, size_t size, void *unused) {
  (void)size, (void)unused;
  for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++) {
    uintptr_t start = object->dlpi_addr + part->p_vaddr;
    bool is_constant = part->p_type == PT_LOAD && (part->p_flags & (PF_R | PF_W)) == PF_R;
    if (is_constant || part->p_type == PT_GNU_RELRO)
      replace_by_copy(start, start + part->p_memsz, PROT_READ | (part->p_flags & PF_X ? PROT_EXEC : 0));
  }
  return 0;
}

void move_onto_huge_pages(void) { dl_iterate_phdr(move_object, NULL); }

bool remap(const void *message, int copy) {
  struct remapping part;
  memcpy(&part, message, sizeof part);
  int protection = PROT_READ | (part.is_code ? PROT_EXEC : 0);
  return mmap((void *)part.address, part.length, protection, MAP_PRIVATE | MAP_FIXED, copy,
              part.offset) != MAP_FAILED;
}

bool share_flags(const void *message, int memory) {
  struct remapping area;
  memcpy(&area, message, sizeof area);
  return mmap((void *)area.address, area.length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, memory,
              area.offset) != MAP_FAILED;
}
