// What the shim's parts share. src/lib.rs describes the messages.
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CONTROL_VARIABLE "FLOODLIT_WARM_SOCKET"
#define DECOY "floodlit-warm-decoy"
#define TRIAL "trial"
#define OWN_CALL (-0x464c4954)
#define LARGEST_MESSAGE (64 * 1024)

#define EXPORTED __attribute__((visibility("default")))

struct remapping {
  uint64_t address, length, offset, is_code;
};

// The value of CONTROL_VARIABLE, or NULL. It has been taken out of the environment.
extern const char *role;

// Whether the entry is one of the two variables that the shim is started with.
bool is_our_variable(const char *entry);

// Ends the process if it is a trial. It is called in the place of main.
void end_trial(void);

// Why a fork of this process would differ from a fresh start, or NULL.
const char *reason_to_refuse(char **argv, int control);

// Writes the greeting of a parent that is ready, and returns its length. 0 if there can be none.
size_t describe_libraries(char *greeting, size_t room);

// Makes forks and their page faults cheaper, at the price of a copy of the code.
void move_onto_huge_pages(void);

// The same, from a copy that parents share. After a failure the process has a hole in its code.
bool remap(const void *message, int copy);

// Makes a child's functions set their flags in its own test's memory.
bool share_flags(const void *message, int memory);
